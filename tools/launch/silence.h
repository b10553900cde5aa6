/* Why a run has no trace. */
#pragma once

#include "tools/launch/child.h"

/* Call it before the job starts. Returns what silence_explain needs. */
int silence_listen(const char *run_name);

/* Prints to standard error. The environment must be the command's. */
void silence_explain(int listener, const char *program, const struct child_result *job, const char *folder);
