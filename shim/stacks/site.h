/* Where in the program a call comes from. format.h says what the number is. */
#pragma once

#include "shim/record/thread.h"

/* `frame` is that of the thread's outermost call. */
uint32_t site_of_call(struct thread *thread, const struct frame *frame);

/* The Python thread that last made a call with a site, and how many such calls any thread has made. */
extern struct latest_caller {
    const struct interpreter *python;
    const char *state;
    const struct thread *thread;
    uint64_t calls;
} latest_caller;

/* Where that thread is now, or 0. */
uint32_t site_of_latest_caller(void);

void sites_end_thread(const struct thread *thread);
void sites_after_fork(void);
