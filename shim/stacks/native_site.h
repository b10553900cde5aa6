/* The site of a call in a program without Python: its nearest callers, from which the reader picks the user's. */
#pragma once

#include "shim/record/thread.h"

uint32_t native_site_of(struct thread *thread, const struct frame *frame);

void native_sites_after_fork(void);
