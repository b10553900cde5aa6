/* The site of a call in a program without Python: its nearest callers, from which the reader picks the user's. */
#pragma once

#include "shim/record/thread.h"

uint32_t native_site_of(struct thread *thread, const struct frame *frame);

/* Of a thread that is blocked in the kernel. It ends with the first function that needs any other register. */
uint32_t native_site_at(uintptr_t stack_pointer, uintptr_t program_counter);

/* Of whatever has called the shim. */
uint32_t native_site_here(void);

void native_sites_after_fork(void);
