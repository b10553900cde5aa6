#include "shim/timing/heartbeat.h"

#include "shim/base/clock.h"
#include "shim/device/driver.h"
#include "shim/store/file.h"
#include "shim/store/outbox.h"
#include "shim/timing/worker.h"

enum {
    PERIOD_MS = 500
};

/* The same thread empties the outbox, so that the program has one less beside it. */
static void beat(struct thread *thread) {
    (void)thread;
    outbox_open();
    while (outbox_serve(PERIOD_MS) || !workers_are_alone())
        if (LOAD(trace_header->ending) == ENDING_UNKNOWN)
            STORE(trace_header->ending_monotonic_ns, clock_monotonic_ns());
    outbox_close();
}

void heartbeat_start(void) {
    static bool started;
    if (!EXCHANGE(started, true))
        worker_start(beat);
}

/* A job can hang in making its communicator, before it has given the GPU any work. */
static void before(const struct call *call) {
    if (!call->frame->depth && driver_is_usable())
        heartbeat_start();
}

const struct observer heartbeat_observer = {.traits = TRAIT_STARTS_LIBRARY, .before = before};
