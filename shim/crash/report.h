/* Writes the crash note and the last lines on standard error, whatever state the process is in. */
#pragma once

#include "shim/arch/arch.h"

struct fault {
    int number;
    siginfo_t info;
    uint64_t registers[ARCH_REGISTER_COUNT];
};

/* Only the first call in a process reports. Another thread's waits for it. */
void report_crash(const struct fault *fault);

/* For the signal handler: takes the signals that come during a report. For a fault or a time-out it does not return. */
bool report_takes_signal(int number, const siginfo_t *info);

void report_wait_for_other_thread(void);
void report_after_fork(void);

extern bool report_process_is_exiting;
