/* Runs code that may fault or hang, on a stack of its own, and comes back either way. Safe in a signal handler. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* A limit of 0 is none. */
void guard_run(void (*step)(void *), void *argument, unsigned limit_ms);

/* Abandons the step that is running. */
_Noreturn void guard_give_up(void);

/* For the signal handler: takes the signals that come during a step. For a fault or a time-out it does not return. */
bool guard_takes_signal(int number, const siginfo_t *info);
