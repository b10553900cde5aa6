/* The body of main: what the chosen call depends on, the call, and the report of its result. */
#pragma once

#include "tools/repro/program.h"

void chosen_call_write(struct program *program, const struct call *call, bool timed);
