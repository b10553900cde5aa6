#include "shim/timing/heartbeat.h"

#include "shim/base/clock.h"
#include "shim/device/driver.h"
#include "shim/device/worker.h"
#include "shim/stacks/interpreter.h"
#include "shim/store/file.h"
#include "shim/store/outbox.h"
#include "shim/timing/standstill.h"

enum {
    PERIOD_MS = 500,
    PERIOD_AT_THE_END_MS = 10
};

static void empty_outbox(struct thread *thread) {
    (void)thread;
    struct standstill standstill = {0};
    if (!outbox_open() && !interpreter_found_at_startup())
        return;
    while (outbox_serve(PERIOD_MS) || !workers_are_alone())
        standstill_check(&standstill);
    outbox_close();
}

/* After pthread_exit the thread that ends last runs exit, which needs the program's descriptors. This one has them. */
static void beat(struct thread *thread) {
    (void)thread;
    while (!worker_is_last()) {
        clock_sleep((workers_are_alone() ? PERIOD_AT_THE_END_MS : PERIOD_MS) * NS_PER_MS);
        if (LOAD(trace_header->ending) == ENDING_UNKNOWN)
            STORE(trace_header->ending_monotonic_ns, clock_monotonic_ns());
        file_check_existence();
    }
}

bool heartbeat_start(void) {
    static bool started, is_running;
    if (!EXCHANGE(started, true) && worker_start(beat)) {
        STORE(is_running, true);
        worker_start(empty_outbox);
    }
    return LOAD(is_running);
}

/* A job can hang in making its communicator, before it has given the GPU any work. */
static void before(const struct call *call) {
    if (!call->frame->depth && driver_is_usable())
        heartbeat_start();
}

const struct observer heartbeat_observer = {.traits = TRAIT_STARTS_LIBRARY, .before = before};
