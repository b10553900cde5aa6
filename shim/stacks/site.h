/* Where in the program a call comes from. format.h says what the number is. */
#pragma once

#include "shim/record/thread.h"

/* `frame` is that of the thread's outermost call. */
uint32_t site_of_call(struct thread *thread, const struct frame *frame);

/* The same for the short path, which takes a Python stack on trust for a moment after it was last checked. */
uint32_t site_of_repeat(struct thread *thread, const struct frame *frame);

/* That trust ends when this changes, about twice a second. */
static inline uint64_t site_trust_period(const struct lane *lane) {
    return lane->slot->latest.monotonic_ns >> 29;
}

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
