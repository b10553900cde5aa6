/* Runs a handler of the program's, and can tell later whether the thread is still inside it. */
#pragma once

#include "shim/crash/report.h"

struct delivery {
    uintptr_t seal;
    const struct delivery *outer;
    struct fault fault;
};

void delivery_run(struct delivery *delivery, void (*handler)(int, siginfo_t *, void *), siginfo_t *info, void *context);

/* The first fault whose handler the code with these registers runs in, or NULL. */
const struct fault *delivery_in_progress(const uint64_t *registers);
