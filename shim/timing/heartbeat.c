#include "shim/timing/heartbeat.h"

#include "shim/base/clock.h"
#include "shim/device/driver.h"
#include "shim/store/file.h"
#include "shim/timing/worker.h"

enum {
    PERIOD_MS = 500
};

static void beat(struct thread *thread) {
    (void)thread;
    while (!workers_are_alone()) {
        clock_sleep(PERIOD_MS * NS_PER_MS);
        if (LOAD(trace_header->ending) == ENDING_UNKNOWN)
            STORE(trace_header->ending_monotonic_ns, clock_monotonic_ns());
    }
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
