#include "shim/timing/heartbeat.h"

#include "shim/base/clock.h"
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
