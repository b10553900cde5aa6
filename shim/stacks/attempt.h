/* Reads memory that may be gone, at next to no cost where it is not. The step must take no lock. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Fails if the step faults. */
bool attempt(void (*step)(void *), void *argument);

/* For the handler of a fault. It does not return if the fault is an attempt's. */
void attempt_recover(const ucontext_t *context);
