/* Reports a fatal signal, then lets it take its course. */
#pragma once

#include <stdbool.h>

#include "shim/record/thread.h"

/* Installs the handlers, once. */
void crash_arm(void);

/* Before a call: lets the calling thread's faults reach the handler. */
void crash_protect_thread(struct thread *thread);

/* Untraced, the process would be dead by now, so a thread that gets here during another's crash goes no further. */
void crash_wait_for_other_thread(void);

/* A handler of the program's that exits has not recovered from its fault. */
void crash_before_exit(void);

void crash_mark_exiting(void);
void crash_after_fork(void);
