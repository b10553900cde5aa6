/* Times calls with a pair of CUDA events each. It never waits: results are collected when they are ready. */
#pragma once

#include "shim/record/observer.h"
#include "shim/timing/sampler.h"

enum {
    EVERY_DEVICE = -2
};

extern const struct observer free_observer;

bool events_are_available(void);

/* On a stream that is not being captured. Returns false if there is no context to make events in yet. */
bool events_begin(const struct call *call, void *stream, struct samples *samples);

/* After every call of device work, also those nested in a timed one. */
void events_end(const struct call *call);

/* Those of the thread's current context. */
void events_collect(struct thread *thread);

/* Before a context, or the contexts of a device, may be destroyed. */
void events_forget(struct thread *thread, void *context, int device);

void events_finish(struct thread *thread);
