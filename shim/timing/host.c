#include "shim/timing/host.h"

#include "shim/crash/dispositions.h"
#include "shim/device/driver.h"
#include "shim/device/worker.h"
#include "shim/record/kinds.h"
#include "shim/stacks/collector.h"
#include "shim/stacks/site.h"
#include "shim/store/file.h"
#include "shim/timing/delays.h"
#include "shim/timing/heartbeat.h"

enum {
    SHORTEST_PERIOD_MS = 4,
    LONGEST_PERIOD_MS = 250,
    LONGEST_REST_MS = 60,
    SAMPLES_OF_A_PAUSE = 16, /* so the period grows with the time that the program has been away */
    CHECK_OF_THREADS_MS = 500,
};

static bool is_in_a_call(const struct thread *thread) {
    const struct lane *lane = thread ? LOAD(thread->lane) : NULL;
    return lane && __atomic_load_n(&lane->depth, __ATOMIC_RELAXED);
}

struct sighting {
    uint32_t site;
    uint64_t doing; /* an enum host_doing_code, or 0 */
};

static void look(void *context) {
    struct sighting *sighting = context;
    sighting->doing = collector_is_running(LOAD(latest_caller.python), LOAD(latest_caller.state)) ? HOST_COLLECTS
                      : LOAD(latest_caller.awaits_compiler)                                       ? HOST_COMPILES
                                                                                                  : 0;
    sighting->site = sighting->doing ? site_of_latest_caller() : site_of_awaited_python();
}

static void sample(struct thread *thread, uint64_t since_ticks) {
    if (trace_header->paused || is_in_a_call(LOAD(latest_caller.thread)))
        return;
    struct sighting sighting = {0};
    uint64_t ticks = clock_ticks() - since_ticks;
    dispositions_while_ours(look, &sighting);
    if (!sighting.site || !thread_make_room(thread, (size_t)4 * VARINT_MAX))
        return;
    struct kind_row *kind = kind_of_sample(sighting.site);
    if (kind) {
        kind_add(&kind->calls[0], 1);
        kind_add(&kind->ticks, ticks);
    }
    lane_event(thread->lane, EVENT_HOST,
               (uint64_t[]){sighting.site, ticks, kind ? kind->header.number : 0, sighting.doing}, 4, (struct span){0});
}

static void watch(struct thread *thread) {
    uint64_t busy_ms = 0, away_ms = 0, unchecked_ms = 0;
    for (;;) {
        /* Each waking costs the program's core, so it is rarer the longer the GPU has had work without a break. */
        uint64_t rest_ms = busy_ms / SAMPLES_OF_A_PAUSE;
        rest_ms = rest_ms < SHORTEST_PERIOD_MS ? 0 : rest_ms < LONGEST_REST_MS ? rest_ms : LONGEST_REST_MS;
        if (rest_ms)
            clock_sleep(rest_ms * NS_PER_MS);
        uint64_t period_ms = away_ms / SAMPLES_OF_A_PAUSE, calls = LOAD(latest_caller.calls),
                 since_ticks = clock_ticks();
        period_ms = period_ms < SHORTEST_PERIOD_MS  ? SHORTEST_PERIOD_MS
                    : period_ms < LONGEST_PERIOD_MS ? period_ms
                                                    : LONGEST_PERIOD_MS;
        clock_sleep(period_ms * NS_PER_MS);
        away_ms = calls == LOAD(latest_caller.calls) ? away_ms + period_ms : 0;
        busy_ms = away_ms ? 0 : busy_ms + rest_ms + period_ms;
        if (away_ms)
            sample(thread, since_ticks);
        if (file_has_own_descriptors())
            delays_record(thread);
        if (away_ms && (unchecked_ms += period_ms) >= CHECK_OF_THREADS_MS) {
            unchecked_ms = 0;
            if (workers_are_alone())
                return;
        }
    }
}

/* It writes just when the program is busy with other things, such as opening files. */
static void watch_with_own_descriptors(struct thread *thread) {
    file_use_own_descriptors();
    watch(thread);
}

void host_start_sampling(void) {
    static bool started;
    if (!LOAD(started) && driver_is_usable() && LOAD(latest_caller.state) && !EXCHANGE(started, true))
        worker_start(heartbeat_start() ? watch_with_own_descriptors : watch);
}

static void after(const struct call *call) {
    if (!call->frame->depth)
        host_start_sampling();
}

const struct observer host_observer = {.traits = TRAIT_MEMORY | TRAIT_MAKES_CONTEXT | TRAIT_STARTS_LIBRARY,
                                       .after = after};
