#include "tools/analysis/step_tracker.h"

#include "tools/analysis/timing.h"
#include "tools/state/dropped.h"
#include "tools/trace/makeup.h"
#include "tools/trace/run.h"

enum {
    ROWS_OF_A_RUN = 1 << 18,
    FEWEST_ROWS = 256,
    LONG_GAP_NS = 1000000,
};

void step_tracker_init(struct step_tracker *tracker, struct steps *steps, struct rhythm rhythm,
                       const struct process *process, const struct devices *devices,
                       const struct kernel_tracker *kernels) {
    size_t share = ROWS_OF_A_RUN / process->run->processes.count;
    *tracker = (struct step_tracker){.steps = steps,
                                     .process = process,
                                     .devices = devices,
                                     .kernels = kernels,
                                     .numbered = process->window.numbered,
                                     .rhythm = rhythm,
                                     .beats.mark = process_step_mark(process),
                                     .row_limit = share > FEWEST_ROWS ? share : FEWEST_ROWS,
                                     .steps_in_a_row = 1,
                                     .dropped = dropped_period(process)};
    if (tracker->numbered) {
        tracker->row_limit = SIZE_MAX;
        tracker->dropped = (struct interval){INT64_MIN, INT64_MIN};
    }
    steps->basis = rhythm.basis;
    steps->site = rhythm.line;
    steps->has_only_layers = rhythm.has_only_layers;
}

static struct step *last_row(const struct step_tracker *tracker) {
    return &tracker->steps->rows.items[tracker->steps->rows.count - 1];
}

static void add(struct step *row, enum step_figure figure, int64_t amount) {
    row->figures[figure] = time_clamp((__int128)row->figures[figure] + amount);
}

/* No row reaches across the missing steps. */
static void halve_rows(struct step_tracker *tracker) {
    struct steps *steps = tracker->steps;
    size_t kept = 0;
    for (size_t i = 0, size; i < steps->rows.count; i += size) {
        const struct step *row = &steps->rows.items[i];
        size = i + 1 < steps->rows.count && row[0].when.end_ns == row[1].when.start_ns ? 2 : 1;
        steps->rows.items[kept++] = steps_sum(steps, i, i + size);
    }
    steps->rows.count = kept;
    tracker->steps_in_a_row *= 2;
}

static int64_t count_held(const struct step_tracker *tracker) {
    __int128 bytes = 0;
    for (size_t i = 0; i < tracker->devices->all.count; i++)
        bytes += tracker->devices->all.items[i]->usage.live_bytes;
    return time_clamp(bytes);
}

static void begin_step(struct step_tracker *tracker, int64_t start_ns) {
    if (tracker->is_open) {
        last_row(tracker)->when.end_ns = start_ns;
        tracker->last_length_ns = start_ns - tracker->began_ns;
        tracker->last_work = tracker->work;
        tracker->last_anchors = tracker->anchors ? tracker->anchors : tracker->last_anchors;
    }
    if (tracker->part == IN_MISSING) {
        tracker->part = AFTER_MISSING;
        tracker->missing.end_ns = start_ns;
        tracker->held_bytes = count_held(tracker);
    }
    if (!tracker->is_open || last_row(tracker)->count >= tracker->steps_in_a_row) {
        if (tracker->steps->rows.count >= tracker->row_limit)
            halve_rows(tracker);
        VECTOR_PUSH(tracker->steps->rows)->when.start_ns = start_ns;
    }
    last_row(tracker)->count++;
    last_row(tracker)->when.end_ns = INT64_MAX;
    last_row(tracker)->live_bytes = tracker->held_bytes;
    step_costs_begin_step(&tracker->costs, start_ns, tracker->rhythm.count);
    tracker->is_open = true;
    tracker->is_armed = false;
    tracker->began_ns = start_ns;
    tracker->work = tracker->anchors = tracker->openers = 0;
}

static void begin_missing(struct step_tracker *tracker) {
    tracker->part = IN_MISSING;
    tracker->missing = (struct interval){tracker->dropped.start_ns, tracker->dropped.end_ns};
    if (tracker->is_open) {
        tracker->missing.start_ns = tracker->began_ns;
        tracker->missing_anchors = tracker->anchors;
        last_row(tracker)->when.end_ns = tracker->began_ns;
        tracker->steps->rows.count -= !--last_row(tracker)->count;
    }
    tracker->is_open = tracker->is_armed = false;
}

static void end_loop(struct step_tracker *tracker) {
    if (tracker->is_open)
        last_row(tracker)->when.end_ns = tracker->quiet_since_ns;
    tracker->is_open = false;
    tracker->is_over = true;
}

static bool is_in_last_step(const struct step_tracker *tracker) {
    return tracker->is_open && tracker->beats.position >= tracker->rhythm.last_position &&
           tracker->part != IN_MISSING && tracker->began_ns >= tracker->dropped.end_ns;
}

/* The last step has no next one to end it. It is whole when it has done as much as the one before. */
static bool last_step_is_whole(const struct step_tracker *tracker) {
    return is_in_last_step(tracker) && tracker->is_armed && tracker->work >= tracker->last_work &&
           !beat_reader_is_in_mark(&tracker->beats);
}

static void follow_numbered(struct step_tracker *tracker, int64_t time_ns) {
    const struct step *rows = tracker->numbered->rows.items;
    for (size_t i = tracker->steps->rows.count; i < tracker->numbered->rows.count && rows[i].when.start_ns <= time_ns;
         i++) {
        tracker->held_bytes = count_held(tracker);
        begin_step(tracker, rows[i].when.start_ns);
        last_row(tracker)->count = rows[i].count;
    }
}

static void follow_rhythm(struct step_tracker *tracker, const struct beat *beat, int64_t time_ns) {
    const struct rhythm *rhythm = &tracker->rhythm;
    if (tracker->numbered) {
        follow_numbered(tracker, time_ns);
        return;
    }
    bool is_work = beat->keys[SAME_CALL], is_first = !tracker->is_open && !tracker->part;
    bool is_anchor = beat_has(beat, rhythm->anchor) && tracker->anchor_keys++ % rhythm->stride == 0;
    bool is_opener = rhythm->opener ? beat_has(beat, rhythm->opener) : is_work;
    bool is_due = tracker->is_armed && (!tracker->is_open || tracker->openers >= rhythm->openers);
    bool is_overdue = is_anchor && tracker->is_armed && (is_work || is_opener);
    /* The openers are not spread evenly after all. */
    if (is_overdue && !is_due)
        tracker->rhythm.openers = 0;
    if ((is_opener && (is_due || is_first)) || is_overdue)
        begin_step(tracker, time_ns);
    else if (is_work && last_step_is_whole(tracker))
        end_loop(tracker);
    tracker->is_armed |= is_anchor;
    tracker->openers += is_opener;
}

/* For the start of a call or of a marked range. Returns whether the loop goes on. */
static inline bool pass_time(struct step_tracker *tracker, int64_t time_ns) {
    int64_t gap_ns = time_ns - tracker->quiet_since_ns;
    if (tracker->dropped.end_ns > tracker->dropped.start_ns && !tracker->part && time_ns >= tracker->dropped.start_ns)
        begin_missing(tracker);
    if (gap_ns > LONG_GAP_NS && gap_ns > tracker->last_length_ns && last_step_is_whole(tracker))
        end_loop(tracker);
    if (tracker->is_open && gap_ns >= LONG_GAP_NS) {
        add(last_row(tracker), STEP_AWAY, gap_ns);
        tracker->unclaimed_gap_ns += gap_ns;
    }
    return !tracker->is_over;
}

static void add_range(struct step_tracker *tracker, const struct trace_event *event) {
    struct beat beat;
    if (interval_holds(tracker->dropped, event->time_ns) ||
        !(tracker->process->window.numbers_steps || window_has(tracker->process->window, event->time_ns)) ||
        !beat_read(&tracker->beats, event, &beat) || !pass_time(tracker, event->time_ns))
        return;
    follow_rhythm(tracker, &beat, event->time_ns);
    if (event->time_ns > tracker->quiet_since_ns)
        tracker->quiet_since_ns = event->time_ns;
}

static void add_work(struct step_tracker *tracker, const struct call *call) {
    tracker->work++;
    /* A gap before backward work is the hand-over to another thread. */
    if (tracker->is_open && tracker->unclaimed_gap_ns && !(call->site & SITE_BACKWARD))
        step_costs_add(&tracker->costs, CAUSE_GAP, NULL, call_stack(call), call->start_ns, tracker->unclaimed_gap_ns);
    tracker->unclaimed_gap_ns = 0;
}

static void add_outer_call(struct step_tracker *tracker, const struct trace_event *event) {
    const struct call *call = event->call;
    bool is_work = call_is_beat(call);
    struct beat beat;
    if (!interval_holds(tracker->dropped, call->start_ns) && beat_read(&tracker->beats, event, &beat))
        follow_rhythm(tracker, &beat, call->start_ns);
    if (site_plain(call->site) == tracker->rhythm.site && call->function == tracker->rhythm.function &&
        (is_work || call_is_rest(call)))
        ++*(tracker->part == IN_MISSING ? &tracker->missing_anchors : &tracker->anchors);
    if (is_work)
        add_work(tracker, call);
}

static void add_call(struct step_tracker *tracker, const struct trace_event *event) {
    const struct call *call = event->call;
    if (!pass_time(tracker, call->start_ns))
        return;
    if (!call_is_inside(call, TRAITS_DEVICE_WORK))
        add_outer_call(tracker, event);
    if (call->end_ns > tracker->quiet_since_ns)
        tracker->quiet_since_ns = call->end_ns;
    if (!tracker->is_open || call->captured || call->failed)
        return;
    if (call_traits(call) & TRAIT_LAUNCH && !call_is_inside(call, TRAIT_LAUNCH))
        add(last_row(tracker), STEP_LAUNCHES, 1);
    if (makeup_to_count(call))
        add(last_row(tracker), STEP_LAUNCHES, call->kind->makeup->unseen_launches);
    if (call->depth || call_duration(call) <= 0)
        return;
    if (call_traits(call) & (TRAIT_COLLECTIVE | TRAIT_ENDS_GROUP)) {
        add(last_row(tracker), STEP_WAIT, call_duration(call));
    } else if (function_waits(call->function)) {
        add(last_row(tracker), STEP_WAIT, call_duration(call));
        add(last_row(tracker), STEP_WAITS, call_traits(call) & TRAIT_WAIT || !(call_traits(call) & TRAIT_ASYNCHRONOUS));
    }
}

static void add_activity(struct step_tracker *tracker, const struct trace_event *event) {
    const struct activity *activity = &event->activity;
    const struct attribution *attribution = &tracker->kernels->latest;
    int64_t submitted_ns = activity_submitted_ns(event, attribution);
    struct step *row = steps_row_at(tracker->steps, submitted_ns);
    if (!row)
        return;
    tracker->steps->source = source_of_sum(tracker->steps->source, activity->source);
    add(row, STEP_DEVICE, activity->duration_ns);
    if (!tracker->account.account)
        step_overlap_add(&tracker->overlap, tracker->steps, activity, submitted_ns,
                         activity_is_collective(activity, attribution), NULL);
    add(row, STEP_LAUNCHES, activity->seen == LAUNCH_UNSEEN);
    if (activity->has_start && activity->start_ns + activity->duration_ns > row->done_ns)
        row->done_ns = time_clamp(activity->start_ns + activity->duration_ns);
    if (!tracker->keeps_causes)
        return;
    bool is_copy = activity->kind == ACTIVITY_COPY || (activity->function && activity->function->traits & TRAIT_COPY);
    /* A graph counts where it is launched, since only its measured kernels say where they were captured. */
    bool is_graph = kind_traits(activity->call_kind) & TRAIT_GRAPH_LAUNCH;
    const struct catalog *catalog = &tracker->process->catalog;
    struct cause *cause =
        step_costs_add(&tracker->costs, is_copy ? CAUSE_COPY : CAUSE_DEVICE,
                       op_tracker_find(tracker->kernels->ops, activity->lane, activity->serial),
                       sites_stack(catalog, is_graph ? activity->call_kind->row->site : activity->site), submitted_ns,
                       activity->duration_ns);
    if (cause && attribution->kernel && activity->source != SOURCE_ESTIMATE)
        step_costs_add_kernel(&tracker->costs, cause, attribution->kernel, attribution->launcher.stack, submitted_ns,
                              activity->duration_ns);
}

static void add_awaited(struct step_tracker *tracker, const struct trace_event *event) {
    struct activity waited = activity_awaited(event);
    if (tracker->is_open && !tracker->account.account)
        step_overlap_add(&tracker->overlap, tracker->steps, &waited, event->call->start_ns,
                         event->awaited.has_collectives, NULL);
}

static void follow_memory(struct step_tracker *tracker, const struct call *call) {
    int64_t before = tracker->held_bytes;
    tracker->held_bytes = count_held(tracker);
    /* What is freed after the last step's work is the program's tidying up. */
    if (!tracker->is_open || (tracker->held_bytes < before && is_in_last_step(tracker)))
        return;
    last_row(tracker)->live_bytes = tracker->held_bytes;
    if (tracker->held_bytes > before && !call->is_uncounted)
        step_costs_add(&tracker->costs, CAUSE_MEMORY, NULL, call_stack(call), call->start_ns,
                       tracker->held_bytes - before);
}

void step_tracker_add_event(struct step_tracker *tracker, const struct trace_event *event) {
    const struct call *call = event->call;
    if (event->kind == TRACE_BEGIN && !(call_traits(call) & TRAIT_POLL) && !call->is_uncounted)
        add_call(tracker, event);
    else if (event->kind == TRACE_END && call_traits(call) & (TRAIT_MEMORY | TRAIT_UNMAPS))
        follow_memory(tracker, call);
    else if (event->kind == TRACE_END && event->awaited.is_set)
        add_awaited(tracker, event);
    else if (event->kind == TRACE_ACTIVITY)
        add_activity(tracker, event);
    else if (event->kind == TRACE_HOST && tracker->is_open)
        step_costs_add(&tracker->costs, CAUSE_SAMPLE, NULL, sites_stack(&tracker->process->catalog, event->host.site),
                       event->time_ns, event->host.duration_ns);
    else if (event->kind >= TRACE_RANGE_PUSH && event->kind <= TRACE_MARK)
        add_range(tracker, event);
}

/* Beats are enough to find where a step begins, but any call can be the end of the last. */
void step_tracker_add_outside(struct step_tracker *tracker, struct model *model, const struct trace_event *event) {
    if (event->kind != TRACE_ACTIVITY && event->kind != TRACE_HOST)
        step_tracker_add_event(tracker, event);
    if (event->kind == TRACE_BEGIN && tracker->beats.position >= tracker->rhythm.last_position && !tracker->reads_all) {
        reader_skim(model->reader, (struct window){0}, 0);
        tracker->reads_all = true;
    }
}

void step_tracker_add_blocking(struct step_tracker *tracker, const struct blocking *blocking) {
    struct step *row = steps_row_at(tracker->steps, blocking->start_ns);
    if (row) {
        add(row, STEP_WAIT, blocking->ns);
        add(row, STEP_BLOCKED, blocking->ns);
    }
}

static void bound(struct step *row, enum step_figure figure, enum step_figure by) {
    row->figures[figure] = row->figures[figure] < row->figures[by] ? row->figures[figure] : row->figures[by];
}

/* A host that runs ahead has short steps and then one long wait, though the device takes as long for each. */
static void set_pace(struct steps *steps) {
    int64_t done_ns = steps->rows.items[0].when.start_ns;
    for (struct step *row = steps->rows.items; row && row < steps->rows.items + steps->rows.count; row++) {
        int64_t end_ns = row->done_ns > row->when.end_ns ? row->done_ns : row->when.end_ns;
        int64_t host_ns = interval_length(row->when) - row->figures[STEP_WAIT];
        row->number = steps->count;
        row->paced_ns = done_ns;
        row->figures[STEP_DURATION] = end_ns > done_ns ? end_ns - done_ns : 0;
        row->figures[STEP_HOST] = host_ns > 0 ? host_ns : 0;
        bound(row, STEP_BUSY, STEP_DURATION);
        bound(row, STEP_WORKING, STEP_BUSY);
        done_ns += row->figures[STEP_DURATION];
        steps->count += row->count;
    }
}

void step_tracker_finish(struct step_tracker *tracker) {
    struct steps *steps = tracker->steps;
    if (tracker->numbered) {
        follow_numbered(tracker, INT64_MAX);
        tracker->quiet_since_ns = tracker->numbered->rows.items[tracker->numbered->rows.count - 1].when.end_ns;
    }
    end_loop(tracker);
    step_overlap_finish(&tracker->overlap, steps);
    if (tracker->part)
        step_tracker_estimate(tracker);
    if (steps->rows.count)
        set_pace(steps);
    if (tracker->account.account)
        step_tracker_finish_account(tracker);
    if (steps->rows.count && !tracker->process->window.numbers_steps)
        steps->typical = steps_median(steps, steps_warm_up(steps), steps->rows.count);
}

void step_tracker_free(struct step_tracker *tracker) {
    beat_reader_free(&tracker->beats);
    step_costs_free(&tracker->costs);
}
