/* Where in the program a call comes from. format.h says what the number is. */
#pragma once

#include "shim/record/thread.h"

/* `frame` is that of the thread's outermost call. */
uint32_t site_of_call(struct thread *thread, const struct frame *frame);

/* The Python thread that last made a call with a site, and how many such calls any thread has made. */
extern struct latest_caller {
    const char *state;
    const struct thread *thread;
    uint64_t calls;
} latest_caller;

void sites_after_fork(void);
