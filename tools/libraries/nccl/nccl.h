#pragma once

#include "tools/trace/catalog.h"

/* The same for functions that ranks may mix in one collective. */
const char *nccl_collective_name(const struct function *function);
