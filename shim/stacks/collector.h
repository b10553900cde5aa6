/* Whether Python is collecting garbage. It reads without the GIL, and takes a fault for "no". */
#pragma once

#include "shim/stacks/interpreter.h"

/* `state` is that of any thread. Only one thread may ask. */
bool collector_is_running(const struct interpreter *python, const char *state);
