/* Python's other threads, and the workers that it has forked, as a thread of the shim's sees them. */
#pragma once

#include "shim/stacks/python.h"

struct python_thread {
    const char *state;
    uint32_t tid; /* 0 when unknown */
};

/* The oldest ones, oldest first. It may fault, and survives that only while the shim's handlers are in place. */
unsigned python_threads_list(const struct interpreter *python, struct python_thread *threads, unsigned capacity);

/* The frames of a forked process, with what tells whether this process has the same code at the same address. */
struct forked_stack {
    unsigned count;
    struct python_frame frames[MOST_PYTHON_FRAMES];
    uint64_t identities[MOST_PYTHON_FRAMES];
};

/* Fails unless it is a fork of this process that has not run another program. It opens a descriptor. */
bool forked_stack_read(uint32_t pid, struct forked_stack *stack);

/* Without the frames of code that was loaded or freed after the fork. It may fault too. */
uint32_t forked_stack_site(struct forked_stack *stack);

/* On the first thread of a process, at its start and after a fork. */
void python_threads_start(void);
void python_threads_after_fork(void);
