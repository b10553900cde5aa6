/* The caching allocator tells PyTorch's profiler of each tensor, whether or not one is running. The shim listens in. */
#pragma once

#include "shim/bind/module.h"

/* `module` is libc10_cuda. */
void allocator_hook(struct module *module);
