/* Refuses a --step-at that marks nothing. */
#pragma once

#include "tools/trace/run.h"

/* Ends the program unless some process comes to the mark, and then names places that would do. */
void mark_check(const char *mark, const struct run *run);
