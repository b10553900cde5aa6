/* The time that the threads which feed the GPU were ready to run, but had no core or were throttled. */
#pragma once

#include "shim/record/thread.h"

/* Records what has come since the last time, if that is much. It keeps files open, so the thread needs its own table.
 */
void delays_record(struct thread *sampler);
