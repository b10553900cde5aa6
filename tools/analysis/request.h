/* Reads what an allocating call asks for. */
#pragma once

#include "tools/analysis/usage.h"
#include "tools/state/work.h"

/* Sets everything but the serial and the end. The address is 0 if the call gave none. */
struct allocation request_decode(const struct objects *objects, const struct arguments *arguments);
