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

/* For the signal handler: does not return if this signal is a fault or a time-out of the report itself. */
void report_skip_failed_step(void);

void report_wait_for_other_thread(void);
void report_after_fork(void);

extern bool report_process_is_exiting;
