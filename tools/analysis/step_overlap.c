#include "tools/analysis/step_overlap.h"

#include "tools/base/sort.h"
#include "tools/trace/process.h"

enum {
    MAX_PENDING = 1 << 14,
    MAX_STREAMS = 1 << 12,
};

/* A start that was guessed must not make a stream overlap itself. Measured ones can, as the branches of a graph do. */
static struct interval place_on_stream(struct step_overlap *overlap, const struct timed_piece *piece, bool is_guess) {
    struct interval when = piece->when;
    if (!is_guess)
        return when;
    if (overlap->stream_ends.count == MAX_STREAMS)
        map_free(&overlap->stream_ends, free);
    int64_t *end_ns = map_get(&overlap->stream_ends, piece->stream);
    if (!end_ns)
        map_put(&overlap->stream_ends, piece->stream, end_ns = allocate(sizeof *end_ns));
    if (when.start_ns < *end_ns)
        when = (struct interval){*end_ns, time_clamp((__int128)*end_ns + interval_length(when))};
    *end_ns = when.end_ns;
    return when;
}

static void cover(struct step *row, enum step_figure figure, int64_t *until_ns, struct interval when) {
    int64_t more_ns = interval_length(interval_overlap(when, (struct interval){*until_ns, INT64_MAX}));
    *until_ns = when.end_ns > *until_ns ? when.end_ns : *until_ns;
    if (row)
        row->figures[figure] = time_clamp((__int128)row->figures[figure] + more_ns);
}

static void settle_oldest(struct step_overlap *overlap, struct steps *steps, size_t count) {
    struct timed_piece *pieces = overlap->pending.items;
    struct step *row = NULL;
    sort_by_time(pieces, overlap->pending.count, sizeof *pieces);
    for (size_t i = 0; i < count; i++) {
        struct interval when =
            place_on_stream(overlap, &pieces[i], !pieces[i].is_placed || steps->source == SOURCE_ESTIMATE);
        if (pieces[i].entry)
            account_tracker_add_work(overlap->account, pieces[i].entry, when,
                                     pieces[i].has_call ? pieces[i].submitted_ns : INT64_MIN);
        if (!pieces[i].is_in_step)
            continue;
        if (!row || !interval_holds(row->when, pieces[i].submitted_ns))
            row = steps_row_at(steps, pieces[i].submitted_ns);
        cover(row, STEP_BUSY, &overlap->busy_until_ns, when);
        if (!pieces[i].is_collective)
            cover(row, STEP_WORKING, &overlap->working_until_ns, when);
    }
    overlap->pending.count -= count;
    if (count)
        memmove(pieces, pieces + count, overlap->pending.count * sizeof *pieces);
}

void step_overlap_add(struct step_overlap *overlap, struct steps *steps, const struct activity *activity,
                      int64_t submitted_ns, bool is_collective, struct time_entry *entry) {
    int64_t start_ns = activity->has_start ? activity->start_ns : submitted_ns;
    *VECTOR_PUSH(overlap->pending) = (struct timed_piece){{start_ns, time_clamp(start_ns + activity->duration_ns)},
                                                          submitted_ns,
                                                          activity->stream ^ (uint64_t)(activity->device + 1) << 50,
                                                          entry,
                                                          activity->has_start,
                                                          is_collective,
                                                          activity->lane >= 0,
                                                          steps_row_at(steps, submitted_ns) != NULL};
    if (overlap->pending.count == MAX_PENDING)
        settle_oldest(overlap, steps, MAX_PENDING / 2);
}

void step_overlap_finish(struct step_overlap *overlap, struct steps *steps) {
    settle_oldest(overlap, steps, overlap->pending.count);
    free(overlap->pending.items);
    map_free(&overlap->stream_ends, free);
    *overlap = (struct step_overlap){0};
}
