/* Reports a fatal signal, then lets it take its course. */
#pragma once

#include <stdbool.h>

/* Installs the handlers. It may call the loader, and does its work once. */
void crash_arm(void);

/* Untraced, the process would be dead by now, so a thread that gets here during another's crash goes no further. */
void crash_wait_for_other_thread(void);

/* A handler of the program's that exits has not recovered from its fault. */
void crash_before_exit(void);

void crash_mark_exiting(void);
void crash_after_fork(void);
