/* Samples where a Python program is while it gives the GPU nothing to do. */
#pragma once

#include "shim/record/observer.h"

extern const struct observer host_observer;

/* Once, and only after the program has started CUDA. */
void host_start_sampling(void);
