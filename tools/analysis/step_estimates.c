/* The steps that the size cap dropped. Their number comes from exact sums, and their times from the notes of progress.
 */
#include "tools/analysis/step_tracker.h"
#include "tools/state/remainder.h"
#include "tools/state/sums.h"

#include <math.h>

enum {
    MOST_PARTS = 64
};

static bool is_anchor(const struct kind *kind, const void *context) {
    const struct rhythm *rhythm = context;
    return site_plain(kind->row->site) == rhythm->site && kind->function == rhythm->function;
}

static uint64_t count_missing(const struct step_tracker *tracker, bool has_sums) {
    const struct process *process = tracker->process;
    uint64_t anchors = tracker->missing_anchors;
    if (!has_sums || !tracker->last_anchors)
        return tracker->last_length_ns > 0 ? (uint64_t)(interval_length(tracker->missing) / tracker->last_length_ns)
                                           : 0;
    struct dropped_calls dropped = remainder_count(process, is_anchor, &tracker->rhythm);
    anchors += dropped.calls - dropped.errors;
    return (uint64_t)time_clamp((anchors + tracker->last_anchors / 2) / tracker->last_anchors);
}

/* A part with too little work for a step goes to the next. */
static void add_estimates(const struct step_tracker *tracker, const struct sums *sums, struct steps *rows,
                          uint64_t count) {
    struct interval all = tracker->missing, when = {all.start_ns, all.start_ns};
    double launches = sums_growth(sums, SUM_LAUNCHES, all);
    uint64_t placed = 0, parts = count / 16 < 1 ? 1 : count / 16 < MOST_PARTS ? count / 16 : MOST_PARTS;
    for (uint64_t part = 1; part <= parts; part++) {
        when.end_ns = all.start_ns + (int64_t)((__int128)interval_length(all) * part / parts);
        double share = launches > 0
                           ? sums_growth(sums, SUM_LAUNCHES, (struct interval){all.start_ns, when.end_ns}) / launches
                           : (double)part / (double)parts;
        uint64_t reached = part == parts ? count : (uint64_t)(fmin(share, 1) * (double)(count - 1));
        if (reached <= placed)
            continue;
        *VECTOR_PUSH(rows->rows) =
            (struct step){.count = reached - placed,
                          .when = when,
                          .figures = {[STEP_DEVICE] = (int64_t)sums_growth(sums, SUM_DEVICE_NS, when),
                                      [STEP_WAIT] = (int64_t)sums_growth(sums, SUM_WAIT_NS, when),
                                      [STEP_LAUNCHES] = (int64_t)sums_growth(sums, SUM_LAUNCHES, when)},
                          .live_bytes = sums_device_bytes(sums, when.end_ns),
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

/* The sums know neither overlap nor blocked launches, so those are taken to be as in the steps that were kept. */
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
    struct sums sums = sums_read(tracker->process);
    add_estimates(tracker, &sums, tracker->steps, count_missing(tracker, sums.count > 1));
    free(sums.items);
    follow_kept(tracker->steps, kept);
    VECTOR_SORT(tracker->steps->rows, compare_starts);
}
