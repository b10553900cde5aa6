#include "tools/analysis/window.h"

#include "tools/state/dropped.h"

/* Of the calls of one lane that count. */
struct serials {
    uint64_t first, last;
};

bool window_admits_call(struct window window, const struct call *call) {
    while (call->parent)
        call = call->parent;
    return window_overlaps(window, call->start_ns,
                           call->outcome == CALL_IN_FLIGHT ? INT64_MAX
                           : window.takes_overlaps         ? call->end_ns
                                                           : call->start_ns);
}

static void remember(struct window_filter *filter, const struct call *call) {
    struct serials *serials = map_get(&filter->lanes, call->lane);
    if (!serials) {
        map_put(&filter->lanes, call->lane, serials = allocate(sizeof *serials));
        serials->first = call->serial;
    }
    serials->last = call->serial;
}

static bool admits_activity(const struct window_filter *filter, struct window window, const struct trace_event *event) {
    const struct activity *activity = &event->activity;
    if (activity->lane < 0)
        return window_has(window, activity->has_start ? activity->start_ns : event->time_ns);
    const struct serials *serials = map_get(&filter->lanes, (uint64_t)activity->lane);
    return serials && activity->serial >= serials->first && activity->serial <= serials->last;
}

bool window_admits(struct window_filter *filter, struct window window, const struct trace_event *event) {
    if (event->kind == TRACE_ACTIVITY)
        return admits_activity(filter, window, event);
    if (event->kind == TRACE_HOST)
        return window_has(window, event->time_ns - event->host.duration_ns / 2);
    if (event->kind != TRACE_BEGIN && event->kind != TRACE_END)
        return true;
    bool counts = window_admits_call(window, event->call);
    if (counts && event->kind == TRACE_BEGIN && !event->call->is_uncounted)
        remember(filter, event->call);
    return counts;
}

void window_filter_free(struct window_filter *filter) {
    map_free(&filter->lanes, free);
}

struct interval window_interval(const struct process *process) {
    struct interval life = {process->start_ns, process->end_ns};
    return process->window.is_set
               ? interval_overlap(life, (struct interval){process->window.since_ns, process->window.until_ns})
               : life;
}

void window_take_end(struct process *process, size_t blocks) {
    struct block scratch = {0};
    int64_t since_ns = INT64_MIN;
    process_load(process);
    for (size_t i = 0; i < process->lanes.all.count; i++) {
        const struct lane *lane = &process->lanes.all.items[i];
        const struct block *first =
            lane->pieces.count > blocks ? lane_load(lane, lane->pieces.count - blocks, &scratch) : NULL;
        if (first && process_time(process, first->header.origin.ticks) > since_ns)
            since_ns = process_time(process, first->header.origin.ticks);
    }
    block_free(&scratch);
    process_unload(process);
    process->window =
        (struct window){since_ns != INT64_MIN, since_ns, INT64_MAX, .last_blocks = since_ns != INT64_MIN ? blocks : 0};
}

bool window_holds_dropped(const struct process *process) {
    struct interval dropped = dropped_period(process);
    return window_has(process->window, dropped.start_ns) && window_has(process->window, dropped.end_ns);
}

bool window_cuts_dropped(const struct process *process) {
    struct interval dropped = dropped_period(process);
    return process->file.header.dropped_calls && !window_holds_dropped(process) &&
           window_overlaps(process->window, dropped.start_ns, dropped.end_ns);
}
