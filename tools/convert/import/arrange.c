#include "tools/convert/import/arrange.h"

#include "tools/convert/import/step_marks.h"
#include "tools/convert/import/sweep.h"

enum {
    SHORTEST_SAMPLED_GAP_NS = 100000,
    MOST_SAMPLES_OF_A_GAP = 64,
};

static int compare_scopes(const void *left, const void *right) {
    const struct recorded_scope *a = left, *b = right;
    return a->thread != b->thread       ? COMPARE(a->thread, b->thread)
           : a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns)
           : a->end_ns != b->end_ns     ? COMPARE(b->end_ns, a->end_ns)
                                        : COMPARE(a->order, b->order);
}

static int compare_calls(const void *left, const void *right) {
    const struct recorded_call *a = left, *b = right;
    return a->thread != b->thread             ? COMPARE(a->thread, b->thread)
           : a->start_ns != b->start_ns       ? COMPARE(a->start_ns, b->start_ns)
           : a->correlation != b->correlation ? COMPARE(a->correlation, b->correlation)
                                              : COMPARE(b->end_ns, a->end_ns);
}

static int compare_correlations(const void *left, const void *right) {
    const struct recorded_work *a = left, *b = right;
    return a->correlation != b->correlation ? COMPARE(a->correlation, b->correlation)
                                            : COMPARE(a->start_ns, b->start_ns);
}

static int compare_moments(const void *left, const void *right) {
    const struct moment *a = left, *b = right;
    return a->thread != b->thread     ? COMPARE(a->thread, b->thread)
           : a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
                                      : COMPARE(a->order, b->order);
}

static void tie_work_to_call(struct recorded_process *process, size_t index) {
    struct recorded_call *call = &process->calls.items[index];
    struct recorded_work *work = process->work.items;
    size_t low = 0, high = process->work.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (work[middle].correlation < call->correlation)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < process->work.count && work[low].correlation == call->correlation && !work[low].call_plus_one; low++) {
        call->work_plus_one = call->work_plus_one ? call->work_plus_one : (uint32_t)low + 1;
        work[low].call_plus_one = (uint32_t)index + 1;
    }
}

/* Leaves a backward call's sequence number in its site. */
static void place_calls(struct recorded_process *process, struct frames *frames, struct sweep *sweep,
                        struct map *forward_frames) {
    for (size_t i = 0; i < process->calls.count; i++) {
        struct recorded_call *call = &process->calls.items[i];
        if (!i || call->thread != call[-1].thread) {
            sweep_start(sweep, frames, process, call->thread);
            sweep->forward_frames = forward_frames;
        }
        sweep_advance(sweep, call->start_ns + (call->end_ns - call->start_ns) / 2);
        const struct open_scope *open = sweep_operator(sweep);
        call->scope_plus_one = open ? (uint32_t)(open->scope - process->scopes.items) + 1 : 0;
        call->is_backward = open && open->is_backward;
        call->site = call->is_backward ? open->backward_sequence_plus_one : 2 * sweep_frame(sweep);
        if (call->correlation)
            tie_work_to_call(process, i);
    }
}

/* Backward work belongs to its forward work, or where it has none, as in summing gradients, to the call of backward().
 */
static void place_backward_calls(struct recorded_process *process, struct frames *frames, struct sweep *sweep,
                                 const struct map *forward_frames, uint16_t main_thread) {
    VECTOR(struct orphan {
        int64_t time_ns;
        struct recorded_call *call;
    })
    orphans = {0};
    for (size_t i = 0; i < process->calls.count; i++) {
        struct recorded_call *call = &process->calls.items[i];
        if (!call->is_backward)
            continue;
        uint32_t frame_plus_one = (uint32_t)(uintptr_t)map_get(forward_frames, call->site);
        call->site = 2 * (frame_plus_one ? frame_plus_one - 1 : 0) + SITE_BACKWARD;
        if (!frame_plus_one)
            *VECTOR_PUSH(orphans) = (struct orphan){call->start_ns, call};
    }
    VECTOR_SORT(orphans, compare_times);
    sweep_start(sweep, frames, process, main_thread);
    for (size_t i = 0; i < orphans.count; i++) {
        sweep_advance(sweep, orphans.items[i].time_ns);
        orphans.items[i].call->site += 2 * sweep_frame(sweep);
    }
    free(orphans.items);
}

/* The one that submits the most work outside backward passes. */
static uint16_t find_main_thread(const struct recorded_process *process) {
    uint32_t *counts = allocate((process->tids.count + 1) * sizeof *counts);
    uint16_t main = 0;
    for (size_t i = 0; i < process->calls.count; i++) {
        const struct recorded_call *call = &process->calls.items[i];
        if (call->work_plus_one && !call->is_backward && ++counts[call->thread] > counts[main])
            main = call->thread;
    }
    free(counts);
    return main;
}

static void widen(struct arrangement *arrangement, int64_t start_ns, int64_t end_ns) {
    arrangement->start_ns = start_ns < arrangement->start_ns ? start_ns : arrangement->start_ns;
    arrangement->end_ns = end_ns > arrangement->end_ns ? end_ns : arrangement->end_ns;
}

/* Python's functions are left out, since those that were open at either end reach into the profiler's own work. */
static void find_span(struct arrangement *arrangement, const struct recorded_process *process) {
    for (size_t i = 0; i < process->scopes.count; i++)
        if (process->scopes.items[i].sort != SCOPE_FUNCTION)
            widen(arrangement, process->scopes.items[i].start_ns, process->scopes.items[i].end_ns);
    for (size_t i = 0; i < process->calls.count; i++)
        widen(arrangement, process->calls.items[i].start_ns, process->calls.items[i].end_ns);
    for (size_t i = 0; i < process->work.count; i++)
        widen(arrangement, process->work.items[i].start_ns, process->work.items[i].end_ns);
}

static void add_moment(struct arrangement *arrangement, uint16_t thread, enum event_tag tag, struct moment moment) {
    moment.thread = thread;
    moment.tag = (uint8_t)tag;
    moment.order = (uint32_t)arrangement->moments.count;
    *VECTOR_PUSH(arrangement->moments) = moment;
}

static void add_started_range(struct arrangement *arrangement, uint16_t thread, struct interval when, text_id name) {
    uint64_t id = arrangement->moments.count + 1;
    add_moment(arrangement, thread, EVENT_RANGE_START, (struct moment){when.start_ns, id, .text = name});
    add_moment(arrangement, thread, EVENT_RANGE_END, (struct moment){when.end_ns, .number = id});
}

/* A range is pushed, unless it outlasts the one around it. */
static void add_ranges(struct arrangement *arrangement, const struct recorded_process *process) {
    VECTOR(const struct recorded_scope *) open = {0};
    for (size_t i = 0; i <= process->scopes.count; i++) {
        const struct recorded_scope *scope = i < process->scopes.count ? &process->scopes.items[i] : NULL,
                                    *outer = NULL;
        if (scope && scope->sort != SCOPE_RANGE && scope->sort != SCOPE_MARK)
            continue;
        for (; open.count; open.count--, outer = NULL) {
            outer = open.items[open.count - 1];
            if (scope && outer->thread == scope->thread && outer->end_ns > scope->start_ns)
                break;
            add_moment(arrangement, outer->thread, EVENT_RANGE_POP, (struct moment){.time_ns = outer->end_ns});
        }
        if (!scope)
            break;
        if (outer && scope->end_ns > outer->end_ns) {
            add_started_range(arrangement, scope->thread, (struct interval){scope->start_ns, scope->end_ns},
                              scope->name);
            continue;
        }
        add_moment(arrangement, scope->thread, scope->sort == SCOPE_MARK ? EVENT_MARK : EVENT_RANGE_PUSH,
                   (struct moment){scope->start_ns, .text = scope->name});
        if (scope->sort == SCOPE_RANGE)
            *VECTOR_PUSH(open) = scope;
    }
    free(open.items);
}

static void sample_gap(struct arrangement *arrangement, struct sweep *sweep, struct interval gap) {
    int64_t length = interval_length(gap), count = length / SHORTEST_SAMPLED_GAP_NS, from_ns = gap.start_ns;
    size_t first = arrangement->moments.count;
    count = count < MOST_SAMPLES_OF_A_GAP ? count : MOST_SAMPLES_OF_A_GAP;
    for (int64_t i = 1; i <= count; i++) {
        int64_t until_ns = i == count ? gap.end_ns : gap.start_ns + length / count * i;
        sweep_advance(sweep, from_ns + (until_ns - from_ns) / 2);
        struct moment sample = {until_ns, 2 * (uint64_t)sweep_frame(sweep), .duration_ns = until_ns - from_ns};
        struct moment *last =
            arrangement->moments.count > first ? &arrangement->moments.items[arrangement->moments.count - 1] : NULL;
        if (last && last->number == sample.number && last->time_ns == from_ns) {
            last->time_ns = until_ns;
            last->duration_ns += sample.duration_ns;
        } else if (sample.number) {
            add_moment(arrangement, arrangement->main_thread, EVENT_HOST, sample);
        }
        from_ns = until_ns;
    }
}

/* Where the main thread was while no thread made a call, but for those that only poll, as NCCL's watchdog does. */
static void add_samples(struct arrangement *arrangement, const struct recorded_process *process, struct frames *frames,
                        struct sweep *sweep) {
    VECTOR(struct interval) calls = {0};
    for (size_t i = 0; i < process->calls.count; i++) {
        const struct recorded_call *call = &process->calls.items[i];
        if (call->thread == arrangement->main_thread || call->work_plus_one || call->scope_plus_one)
            *VECTOR_PUSH(calls) = (struct interval){call->start_ns, call->end_ns};
    }
    *VECTOR_PUSH(calls) = (struct interval){arrangement->end_ns, arrangement->end_ns};
    VECTOR_SORT(calls, compare_times);
    sweep_start(sweep, frames, process, arrangement->main_thread);
    int64_t quiet_since_ns = arrangement->start_ns;
    for (size_t i = 0; i < calls.count; i++) {
        sample_gap(arrangement, sweep, (struct interval){quiet_since_ns, calls.items[i].start_ns});
        quiet_since_ns = calls.items[i].end_ns > quiet_since_ns ? calls.items[i].end_ns : quiet_since_ns;
    }
    free(calls.items);
}

static void add_steps(struct arrangement *arrangement, struct recording *recording,
                      const struct recorded_process *process) {
    struct step_marks steps = step_marks_find(recording, process, arrangement->start_ns);
    text_id name = recording_keep(recording, span_of(STEP_RANGE));
    for (size_t i = 0; i < steps.all.count; i++)
        add_started_range(arrangement, arrangement->main_thread, steps.all.items[i], name);
    arrangement->step_basis = steps.all.count ? steps.basis : NULL;
    free(steps.all.items);
}

struct arrangement arrange(struct recording *recording, struct recorded_process *process, struct frames *frames) {
    struct arrangement arrangement = {.start_ns = INT64_MAX, .end_ns = INT64_MIN};
    struct map forward_frames = {0};
    struct sweep *sweep = allocate(sizeof *sweep);
    VECTOR_SORT(process->scopes, compare_scopes);
    VECTOR_SORT(process->calls, compare_calls);
    VECTOR_SORT(process->work, compare_correlations);
    find_span(&arrangement, process);
    place_calls(process, frames, sweep, &forward_frames);
    arrangement.main_thread = find_main_thread(process);
    place_backward_calls(process, frames, sweep, &forward_frames, arrangement.main_thread);
    map_free(&forward_frames, NULL);
    add_steps(&arrangement, recording, process);
    add_ranges(&arrangement, process);
    add_samples(&arrangement, process, frames, sweep);
    VECTOR_SORT(arrangement.moments, compare_moments);
    free(sweep);
    return arrangement;
}
