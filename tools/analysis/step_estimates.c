/* The steps that the size cap dropped. Their number comes from exact sums, and their times from the series. */
#include "tools/analysis/dropped_work.h"
#include "tools/analysis/step_tracker.h"

#include <math.h>

static uint64_t count_missing(const struct step_tracker *tracker) {
    const struct process *process = tracker->process;
    uint64_t anchors = tracker->missing_anchors;
    if (process_lacks_dropped_work(process) || !tracker->last_anchors)
        return tracker->last_length_ns > 0 ? (uint64_t)(interval_length(tracker->missing) / tracker->last_length_ns)
                                           : 0;
    for (size_t i = 0; i < process->lanes.dropped_work.count; i++) {
        const struct dropped_work *work = &process->lanes.dropped_work.items[i];
        if (work->key.kind == WORK_CALLS && work->key.site == tracker->rhythm.site && work->key.function_plus_one &&
            catalog_function(&process->catalog, work->key.function_plus_one - 1) == tracker->rhythm.function)
            anchors += work->sums.count - work->sums.captured - work->sums.errors;
    }
    return (uint64_t)time_clamp((anchors + tracker->last_anchors / 2) / tracker->last_anchors);
}

/* Over all devices: the sum of what lies in `when`, or for memory the level at its end. */
static double read_series(const struct step_tracker *tracker, enum series_kind kind, struct interval when) {
    const struct process *process = tracker->process;
    double sum = 0;
    for (size_t i = 0; i < process->lanes.series.count; i++) {
        const struct series *series = &process->lanes.series.items[i];
        double level = 0;
        for (size_t point = 0; series->kind == kind && point < series->count; point++) {
            struct interval all = series_interval(process, series, point),
                            filled = interval_overlap(all, tracker->dropped);
            int64_t shared_ns = interval_length(interval_overlap(filled, when));
            double value = (double)series_value(process, series, point);
            if (kind == SERIES_MEMORY)
                level = series->pool && all.start_ns < when.end_ns ? value : level;
            else if (shared_ns)
                sum += value * (double)shared_ns / (double)interval_length(filled);
        }
        sum += level;
    }
    return fmin(sum, 1e18);
}

/* A part with too little work for a step goes to the next. */
static void add_estimates(const struct step_tracker *tracker, struct steps *rows, uint64_t count) {
    struct interval all = tracker->missing, when = {all.start_ns, all.start_ns};
    double launches = read_series(tracker, SERIES_LAUNCHES, all);
    uint64_t placed = 0, parts = count / 16 < 1 ? 1 : count / 16 < SERIES_POINTS / 2 ? count / 16 : SERIES_POINTS / 2;
    for (uint64_t part = 1; part <= parts; part++) {
        when.end_ns = all.start_ns + (int64_t)((__int128)interval_length(all) * part / parts);
        double share =
            launches > 0
                ? read_series(tracker, SERIES_LAUNCHES, (struct interval){all.start_ns, when.end_ns}) / launches
                : (double)part / (double)parts;
        uint64_t reached = part == parts ? count : (uint64_t)(fmin(share, 1) * (double)(count - 1));
        if (reached <= placed)
            continue;
        *VECTOR_PUSH(rows->rows) =
            (struct step){.count = reached - placed,
                          .when = when,
                          .figures = {[STEP_DEVICE] = (int64_t)read_series(tracker, SERIES_BUSY_NS, when),
                                      [STEP_WAIT] = (int64_t)read_series(tracker, SERIES_WAIT_TICKS, when),
                                      [STEP_LAUNCHES] = (int64_t)read_series(tracker, SERIES_LAUNCHES, when)},
                          .live_bytes = (int64_t)read_series(tracker, SERIES_MEMORY, when),
                          .is_estimate = true};
        placed = reached;
        when.start_ns = when.end_ns;
    }
}

static int compare_starts(const void *a, const void *b) {
    return COMPARE(((const struct step *)a)->when.start_ns, ((const struct step *)b)->when.start_ns);
}

static int64_t in_proportion(int64_t amount, int64_t part, int64_t whole) {
    return whole > 0 ? time_clamp((__int128)amount * part / whole) : 0;
}

/* The series know neither overlap nor blocked launches, so those are taken to be as in the steps that were kept. */
static void follow_kept(struct steps *steps, size_t kept) {
    struct step usual = kept ? steps_median(steps, 0, kept) : (struct step){0};
    for (size_t i = kept; i < steps->rows.count; i++) {
        struct step *row = &steps->rows.items[i];
        int64_t *figures = row->figures, room_ns = interval_length(row->when) - figures[STEP_WAIT];
        int64_t blocked_ns = in_proportion(usual.figures[STEP_BLOCKED], (int64_t)row->count, 1);
        for (enum step_figure figure = STEP_BUSY; figure <= STEP_WORKING; figure++)
            figures[figure] = usual.figures[STEP_DEVICE] ? in_proportion(figures[STEP_DEVICE], usual.figures[figure],
                                                                         usual.figures[STEP_DEVICE])
                                                         : figures[STEP_DEVICE];
        figures[STEP_BLOCKED] = room_ns < 0 ? 0 : blocked_ns < room_ns ? blocked_ns : room_ns;
        figures[STEP_WAIT] += figures[STEP_BLOCKED];
    }
}

void step_tracker_estimate(struct step_tracker *tracker) {
    size_t kept = tracker->steps->rows.count;
    add_estimates(tracker, tracker->steps, count_missing(tracker));
    follow_kept(tracker->steps, kept);
    VECTOR_SORT(tracker->steps->rows, compare_starts);
}
