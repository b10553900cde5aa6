#include "tools/diagnose/forecast.h"

#include "tools/base/alloc.h"
#include "tools/trace/limits.h"

enum {
    MOST_KINDS = 1 << 16,
    MOST_STREAMS = 4096,
    /* A report comes after its fault, so work that had yet to start is less likely than work that had just ended. */
    WEIGHT_OF_BEING_EARLY = 2,
};

struct usual_time {
    int64_t total_ns, calls;
    int64_t last_lane;
    uint64_t last_serial;
};

/* A library's call is timed with all of its kernels. */
static uint64_t kind_of(const struct function *function, uint32_t site, uint64_t shape, int64_t kernel) {
    uint64_t parts[] = {function->index, site, shape, function->traits & TRAIT_LAUNCH ? (uint64_t)kernel : 0};
    return map_key((struct span){(const char *)parts, sizeof parts});
}

void forecast_add_activity(struct forecast *forecast, const struct activity *activity) {
    if (!activity->function)
        return;
    uint64_t kind = kind_of(activity->function, activity->site, activity->shape, activity->kernel);
    struct usual_time *usual = map_get(&forecast->usual_times, kind);
    if (!usual && forecast->usual_times.count < MOST_KINDS)
        map_put(&forecast->usual_times, kind, usual = allocate(sizeof *usual));
    if (!usual)
        return;
    usual->calls += !usual->calls || usual->last_lane != activity->lane || usual->last_serial != activity->serial;
    usual->total_ns = time_clamp((__int128)usual->total_ns + activity->duration_ns);
    usual->last_lane = activity->lane;
    usual->last_serial = activity->serial;
}

void forecast_add_work(struct forecast *forecast, const struct call *call, struct place place, void *owner) {
    const struct usual_time *usual =
        map_get(&forecast->usual_times, kind_of(call->function, call->site, call->shape, call->kernel));
    uint64_t stream = place.stream * LIMIT_DEVICES + (uint64_t)place.device;
    int64_t *end_ns = map_get(&forecast->stream_ends, stream);
    if (!end_ns && forecast->stream_ends.count < MOST_STREAMS)
        map_put(&forecast->stream_ends, stream, end_ns = allocate(sizeof *end_ns));
    forecast->has_unknown_work |= !usual || !end_ns;
    if (!usual || !end_ns)
        return;
    int64_t start_ns = *end_ns > call->start_ns ? *end_ns : call->start_ns;
    *end_ns = time_clamp((__int128)start_ns + usual->total_ns / usual->calls);
    forecast->latest[forecast->count++ % FORECAST_LENGTH] = (struct expected_work){owner, {start_ns, *end_ns}};
}

void forecast_restart(struct forecast *forecast) {
    for (size_t i = 0; i < forecast->stream_ends.capacity; i++)
        if (forecast->stream_ends.entries[i].value)
            *(int64_t *)forecast->stream_ends.entries[i].value = 0;
    forecast->count = 0;
    forecast->has_unknown_work = false;
}

bool forecast_covers(const struct forecast *forecast, struct interval wait) {
    for (size_t i = 0; !forecast->has_unknown_work && i < forecast->count && i < FORECAST_LENGTH; i++)
        if (forecast->latest[i].when.end_ns > wait.start_ns + interval_length(wait) / 2)
            return true;
    return false;
}

int64_t forecast_misfit(const struct expected_work *work, int64_t reported_ns) {
    if (reported_ns < work->when.start_ns)
        return time_clamp((__int128)(work->when.start_ns - reported_ns) * WEIGHT_OF_BEING_EARLY);
    return reported_ns > work->when.end_ns ? reported_ns - work->when.end_ns : 0;
}

void forecast_free(struct forecast *forecast) {
    map_free(&forecast->usual_times, free);
    map_free(&forecast->stream_ends, free);
}
