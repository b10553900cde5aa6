/* All that comes before main: the opening comment, the headers and the helpers. */
#pragma once

#include "tools/repro/program.h"

void preamble_add(struct text *source, const struct program *program, const struct process *process,
                  const struct call *call);
