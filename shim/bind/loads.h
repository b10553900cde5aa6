/* Records the dlopen calls that concern GPU libraries. A request's outcome is learnt at the thread's next hook. */
#pragma once

#include "shim/bind/dl_error.h"

void load_begin(struct thread *thread, const char *name, int flags, const void *caller);

/* For a dlopen that the shim has seen return. */
void load_end(struct thread *thread, void *handle, uint64_t start_ns);

/* From the start-up code of an object, under the loader's lock. */
void load_objects_appeared(struct thread *thread);

/* Settles a request that went to the loader by a jump. */
void load_settle(struct thread *thread);

/* Writes the failed load that kept a program from starting, if it concerns a GPU library. */
bool load_explain_program(struct thread *thread, const char *path);
