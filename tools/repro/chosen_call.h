/* The body of main: what the chosen call depends on, the call, and the report of its result. */
#pragma once

#include "tools/repro/stages.h"

void chosen_call_write(struct program *program, const struct call *call, const struct stages *stages, bool timed);
