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

/*
 * Before a handler that may end the process unseen, as Go's does. The note stands unless this thread shows that it has
 * recovered.
 */
void report_provisionally(const struct fault *fault);
void report_retract(void);

bool fault_is_stack_overflow(const struct fault *fault);

void report_wait_for_other_thread(void);
void report_after_fork(void);

extern bool report_process_is_exiting;
extern void (*report_record_calls)(const void *stack_pointer);
