/* Names the kernel of each launch. A name goes into the trace once, at its first launch. */
#pragma once

#include "shim/record/observer.h"

extern const struct observer kernel_name_observer, launch_observer;

/* The id of its `kernel` note, plus 1; 0 for no name. */
uint64_t kernel_id_of_name(struct span name);

/* The function in the program that a launch's handle stands for, as far as that is known. */
const void *kernel_stub_of(const struct call *launch);

void kernels_after_fork(void);
