/* Names the kernel of each launch. */
#pragma once

#include "shim/record/observer.h"

extern const struct observer kernel_name_observer, launch_observer;

#define KERNEL_UNNAMED (1ULL << 63)

/* What stands for the kernel of a launch in its kind: its number + 1, or kernel_unnamed_as. 0 if that is not known yet.
 */
uint64_t kernel_known_as(const struct function *launch, const struct frame *frame);

/* Has KERNEL_UNNAMED. */
uint64_t kernel_unnamed_as(const struct function *launch, const struct frame *frame);

/* The function in the program that a launch's handle stands for, as far as that is known. */
const void *kernel_stub_of(const struct call *launch);

struct launched_kernel {
    const char *name; /* or NULL. It may lie in the program's memory */
    void *handle;     /* NULL unless it is safe to ask the driver about */
    bool is_function; /* a CUfunction, and not a CUkernel */
};

/* Of a launch of the driver's that has returned. */
struct launched_kernel kernel_of_launch(const struct call *launch);

void kernels_after_fork(void);
