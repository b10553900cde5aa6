/* Reads memory that may be gone, at next to no cost where it is not. The step must take no lock. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* For code that follows pointers in memory which may have been reused, and so can hold anything. */
#define READS_ANYTHING __attribute__((no_sanitize("undefined", "kernel-address")))

/* Fails if the step faults. */
bool attempt(void (*step)(void *), void *argument);

/* For a step that calls functions of `callee` which only read. On a thread of the shim's, where no handler runs. */
struct module;
bool attempt_through(const struct module *callee, void (*step)(void *), void *argument);

/* For the handler of a fault, which must return at once if the fault was an attempt's. */
bool attempt_recover(ucontext_t *context);
