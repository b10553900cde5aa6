/* GPUTRACE_RUN ties the processes of a run together. The first traced process makes one up for its descendants. */
#pragma once

/* `inherited` is the variable's value, or NULL. */
const char *run_name_choose(const char *inherited);
