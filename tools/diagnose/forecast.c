#include "tools/diagnose/forecast.h"

#include "tools/analysis/geometry.h"
#include "tools/base/alloc.h"
#include "tools/trace/limits.h"

enum {
    MOST_KINDS = 1 << 16,
    MOST_STREAMS = 4096,
    FIRST_LAUNCHES = 64,
    MOST_OPENED = 64,
    MOST_CAPTURED = 1 << 19,
    /* A report comes after its fault, so work that had yet to start is less likely than work that had just ended. */
    WEIGHT_OF_BEING_EARLY = 2,
};

struct usual_time {
    int64_t total_ns, calls;
    int64_t last_lane;
    uint64_t last_serial;
};

/* A library's call is timed with all of its kernels. */
static uint64_t kind_of(const struct function *function, uint32_t site, const struct kind *kind, int64_t kernel) {
    uint64_t parts[] = {function->index, site, function->traits & TRAIT_COMPUTE ? (uintptr_t)kind : 0,
                        function->traits & TRAIT_LAUNCH ? (uint64_t)kernel : 0};
    uint64_t key = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        key = ((key ^ key >> 29) + parts[i]) * 0x9e3779b97f4a7c15;
    return key;
}

static uint64_t blocks_of(struct geometry geometry) {
    return (uint64_t)geometry.grid[0] * geometry.grid[1] * geometry.grid[2];
}

static uint64_t kernel_key(int64_t kernel, uint64_t blocks) {
    return blocks * 0x9e3779b97f4a7c15 + (uint64_t)kernel;
}

static void add_time(struct map *times, uint64_t key, const struct activity *activity, bool is_whole) {
    struct usual_time *usual = map_get(times, key);
    if (!usual && times->count < MOST_KINDS)
        map_put(times, key, usual = allocate(sizeof *usual));
    if (!usual)
        return;
    usual->calls +=
        is_whole || !usual->calls || usual->last_lane != activity->lane || usual->last_serial != activity->serial;
    usual->total_ns = time_clamp((__int128)usual->total_ns + activity->duration_ns);
    usual->last_lane = activity->lane;
    usual->last_serial = activity->serial;
}

static int64_t mean_of(const struct usual_time *usual) {
    return usual ? usual->total_ns / usual->calls : -1;
}

void forecast_add_activity(struct forecast *forecast, const struct activity *activity) {
    if (activity->function)
        add_time(&forecast->usual_times,
                 kind_of(activity->function, activity->site, activity->call_kind, activity->kernel), activity, false);
    if (activity->kernel >= 0)
        add_time(&forecast->kernel_times, kernel_key(activity->kernel, blocks_of(geometry_of_activity(activity))),
                 activity, true);
}

/* Events time a graph as a whole and know no grid, so they tell of a kernel only by its runs before the capture. */
static int64_t time_of_kernel(const struct forecast *forecast, const struct captured_kernel *captured) {
    const struct usual_time *usual = map_get(&forecast->kernel_times, kernel_key(captured->kernel, captured->blocks));
    return mean_of(usual ? usual : map_get(&forecast->kernel_times, kernel_key(captured->kernel, 0)));
}

static int64_t sum_kernels(const struct forecast *forecast, const struct captured_graph *graph) {
    int64_t sum_ns = 0;
    for (size_t i = 0; i < graph->kernels.count; i++) {
        int64_t own_ns = time_of_kernel(forecast, &graph->kernels.items[i]);
        if (own_ns < 0)
            return -1;
        sum_ns = time_clamp((__int128)sum_ns + own_ns);
    }
    return sum_ns;
}

/* Worked out ever more rarely, since a long run launches a large graph millions of times. */
static int64_t time_of_graph(const struct forecast *forecast, struct captured_graph *graph) {
    if (++graph->launches < FIRST_LAUNCHES || !(graph->launches & (graph->launches - 1)))
        graph->usual_ns = sum_kernels(forecast, graph);
    return graph->usual_ns;
}

void forecast_add_captured(struct forecast *forecast, const struct call *launch, uint64_t graph, void *owner) {
    struct captured_graph *captured = map_get(&forecast->graphs, graph);
    if (++forecast->captured_kernels > MOST_CAPTURED) {
        /* One that is cut short has no time. */
        if (captured)
            captured->kernels.items[0].kernel = -1;
        return;
    }
    if (!captured)
        map_put(&forecast->graphs, graph, captured = allocate(sizeof *captured));
    *VECTOR_PUSH(captured->kernels) =
        (struct captured_kernel){owner, launch->kernel, blocks_of(geometry_of_launch(launch))};
}

void forecast_add_work(struct forecast *forecast, const struct call *call, struct place place, uint64_t graph,
                       void *owner) {
    struct captured_graph *captured = graph ? map_get(&forecast->graphs, graph) : NULL;
    int64_t usual_ns = captured ? time_of_graph(forecast, captured) : -1;
    if (usual_ns < 0) {
        captured = NULL;
        usual_ns =
            mean_of(map_get(&forecast->usual_times, kind_of(call->function, call->site, call->kind, call->kernel)));
    }
    uint64_t stream = place.stream * LIMIT_DEVICES + (uint64_t)place.device;
    int64_t *end_ns = map_get(&forecast->stream_ends, stream);
    if (!end_ns && forecast->stream_ends.count < MOST_STREAMS)
        map_put(&forecast->stream_ends, stream, end_ns = allocate(sizeof *end_ns));
    forecast->has_unknown_work |= usual_ns < 0 || !end_ns;
    if (usual_ns < 0 || !end_ns)
        return;
    int64_t start_ns = *end_ns > call->start_ns ? *end_ns : call->start_ns;
    *end_ns = time_clamp((__int128)start_ns + usual_ns);
    forecast->latest[forecast->count++ % FORECAST_LENGTH] =
        (struct expected_work){owner, captured, {start_ns, *end_ns}};
}

void forecast_restart(struct forecast *forecast) {
    for (size_t i = 0; i < forecast->stream_ends.capacity; i++)
        if (forecast->stream_ends.entries[i].value)
            *(int64_t *)forecast->stream_ends.entries[i].value = 0;
    forecast->count = 0;
    forecast->has_unknown_work = false;
}

static bool covers(const struct forecast *forecast, struct interval wait) {
    for (size_t i = 0; !forecast->has_unknown_work && i < forecast->count && i < FORECAST_LENGTH; i++)
        if (forecast->latest[i].when.end_ns > wait.start_ns + interval_length(wait) / 2)
            return true;
    return false;
}

static int64_t misfit(struct interval when, int64_t reported_ns) {
    if (reported_ns < when.start_ns)
        return time_clamp((__int128)(when.start_ns - reported_ns) * WEIGHT_OF_BEING_EARLY);
    return reported_ns > when.end_ns ? reported_ns - when.end_ns : 0;
}

static void weigh_kernels(const struct forecast *forecast, const struct expected_work *launch, int64_t reported_ns,
                          forecast_listener *tell) {
    struct interval when = {0, launch->when.start_ns};
    for (size_t i = 0; i < launch->graph->kernels.count; i++) {
        const struct captured_kernel *captured = &launch->graph->kernels.items[i];
        when = (struct interval){when.end_ns, time_clamp((__int128)when.end_ns + time_of_kernel(forecast, captured))};
        tell(captured->owner, misfit(when, reported_ns));
    }
}

void forecast_weigh(const struct forecast *forecast, struct interval wait, forecast_listener *tell) {
    size_t count = !covers(forecast, wait) ? 0 : forecast->count < FORECAST_LENGTH ? forecast->count : FORECAST_LENGTH;
    const struct expected_work *end = forecast->latest + count;
    int64_t least_ns = INT64_MAX;
    for (const struct expected_work *work = forecast->latest; work < end; work++) {
        int64_t own_ns = misfit(work->when, wait.end_ns);
        least_ns = own_ns < least_ns ? own_ns : least_ns;
        if (!work->graph && work->owner)
            tell(work->owner, own_ns);
    }
    /* Graphs are large, so only the launches around that moment are opened. */
    size_t opened = 0;
    for (const struct expected_work *work = forecast->latest; work < end && opened < MOST_OPENED; work++) {
        if (work->graph && misfit(work->when, wait.end_ns) - least_ns <= interval_length(work->when)) {
            weigh_kernels(forecast, work, wait.end_ns, tell);
            opened++;
        }
    }
}

static void free_graph(void *graph) {
    free(((struct captured_graph *)graph)->kernels.items);
    free(graph);
}

void forecast_free(struct forecast *forecast) {
    map_free(&forecast->usual_times, free);
    map_free(&forecast->kernel_times, free);
    map_free(&forecast->stream_ends, free);
    map_free(&forecast->graphs, free_graph);
}
