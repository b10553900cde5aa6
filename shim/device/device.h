/* What the shim learns from the GPU libraries themselves. It never initialises CUDA or makes a context. */
#pragma once

#include "shim/record/observer.h"

void device_add_observers(void);
void device_libraries_changed(void);
void device_before_first_call(const struct function *function);
void device_thread_ends(struct thread *thread);
void device_after_fork(void);

/* A status is not a diagnosis. The library's reason is taken before any other query, which could replace it. */
void device_note_reason(const struct call *call);

/* Once the call has its site. The first failure from each outlasts the size cap. */
void device_note_failing_line(const struct call *call);

/* Once the call has been recorded: a backtrace, the free memory and the context's health. */
void device_note_failure(const struct call *call);
void device_forget_failures(void);
