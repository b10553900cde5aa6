/* One frame of `gputrace watch`. A call counts as stuck once it has been in flight for `stuck_ns`. */
#pragma once

#include "tools/output/json.h"
#include "tools/output/terminal.h"
#include "tools/watch/glance.h"

/* Cuts the tables so that the frame has about `lines` lines at most. */
void glance_print(const struct terminal *terminal, const struct glance *glance, int64_t stuck_ns, size_t lines);

void glance_write(struct json *json, const struct glance *glance, const struct process_glance *process,
                  int64_t stuck_ns);
