/* One argument of a call, as a C expression. */
#pragma once

#include "tools/repro/replay.h"

/* Writes the declarations and the calls that the expression needs. */
const char *argument_expression(struct replay *replay, int index);
