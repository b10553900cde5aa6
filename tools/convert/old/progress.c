#include "tools/convert/old/progress.h"

#include "tools/convert/writer/draft.h"
#include "tools/state/work.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
    MOST_NOTES = 2 * SERIES_POINTS
};

static const double largest_sum = 1e18;

static bool waits(uint64_t traits) {
    return traits & (TRAIT_WAIT | TRAIT_COPY);
}

/* The share of a point that lies before these ticks. All that it holds lies in the dropped period. */
static double share_before(const struct snapshot *snapshot, const struct series *series, size_t point, uint64_t ticks) {
    const struct retention *retention = &snapshot->retention;
    double start = (double)snapshot->header.start.ticks + ldexp((double)point, (int)series->shift);
    double from = fmax(start, (double)retention->dropped_from_ticks);
    double until = fmin(start + ldexp(1, (int)series->shift), (double)retention->dropped_until_ticks);
    if (ticks >= retention->dropped_until_ticks || ticks <= retention->dropped_from_ticks)
        return ticks > retention->dropped_from_ticks;
    return (double)ticks >= until ? 1 : (double)ticks <= from ? 0 : ((double)ticks - from) / (until - from);
}

static double dropped_before(const struct snapshot *snapshot, enum series_kind kind, uint64_t ticks) {
    double sum = 0;
    for (const struct series *series = snapshot->series.items;
         series && series < snapshot->series.items + snapshot->series.count; series++)
        for (size_t point = 0; series->kind == kind && point < series->count; point++)
            sum += (double)series->points[point] * share_before(snapshot, series, point, ticks);
    return sum;
}

/* Notes fall between the points of the finest series, as far as their number allows. */
static uint64_t choose_stride(const struct snapshot *snapshot) {
    uint64_t length = snapshot->retention.dropped_until_ticks - snapshot->retention.dropped_from_ticks;
    uint64_t stride = (uint64_t)1 << 63;
    for (size_t i = 0; i < snapshot->series.count; i++) {
        uint64_t own = (uint64_t)1 << snapshot->series.items[i].shift;
        stride = own < stride ? own : stride;
    }
    while (length / MOST_NOTES > stride)
        stride *= 2;
    return stride;
}

void old_progress_init(struct old_progress *progress, const struct snapshot *snapshot, struct writer *writer) {
    const struct retention *retention = &snapshot->retention;
    bool has_series = snapshot->series.count && retention->dropped_from_ticks < retention->dropped_until_ticks;
    *progress = (struct old_progress){.snapshot = snapshot,
                                      .writer = writer,
                                      .last_ticks = retention->dropped_from_ticks,
                                      .due_ticks = has_series ? retention->dropped_from_ticks : UINT64_MAX,
                                      .stride = choose_stride(snapshot)};
    /* Of the time spent queueing work only the sum is left, which is spread as the launches were. */
    double launches = dropped_before(snapshot, SERIES_LAUNCHES, UINT64_MAX);
    for (size_t i = 0; launches > 0 && i < snapshot->totals.count; i++) {
        uint64_t traits = snapshot_function(snapshot, snapshot->totals.items[i].function)->traits;
        if (traits & TRAITS_DEVICE_WORK && !waits(traits))
            progress->work_ticks_per_launch += (double)snapshot->totals.items[i].outermost_ticks / launches;
    }
}

static uint64_t point_at(const struct snapshot *snapshot, const struct series *series, uint64_t ticks) {
    return ticks > snapshot->header.start.ticks ? (ticks - snapshot->header.start.ticks) >> series->shift : 0;
}

/* A series has only the most of each stretch, which then stands for the level too. It ends at its last change. */
static void add_memory(struct draft *note, const struct old_progress *progress, const struct series *series) {
    uint64_t last = point_at(progress->snapshot, series, progress->due_ticks - 1), most = 0;
    char text[64];
    last = last < series->count ? last : series->count - 1;
    for (uint64_t point = point_at(progress->snapshot, series, progress->last_ticks); point <= last; point++)
        most = series->points[point] > most ? series->points[point] : most;
    snprintf(text, sizeof text, "%" PRIu64 " %" PRIu64 " %" PRIu64, series->pool, most, series->points[last]);
    draft_add_text_field(note, FIELD(progress, memory), text);
}

static void add_sum(struct draft *note, const struct number_field *field, uint64_t kept, double dropped) {
    draft_add_number_field(note, field, llround(fmin((double)kept + dropped, largest_sum)));
}

static void write_note(struct old_progress *progress) {
    const struct snapshot *snapshot = progress->snapshot;
    uint64_t now = progress->due_ticks, end = snapshot->retention.dropped_until_ticks;
    double launches = dropped_before(snapshot, SERIES_LAUNCHES, now);
    struct draft note = {0};
    draft_start_note(&note, NOTE(progress), now);
    add_sum(&note, FIELD(progress, launches), progress->kept[SERIES_LAUNCHES], launches);
    add_sum(&note, FIELD(progress, device_ns), progress->kept[SERIES_BUSY_NS],
            dropped_before(snapshot, SERIES_BUSY_NS, now));
    add_sum(&note, FIELD(progress, wait_ticks), progress->kept[SERIES_WAIT_TICKS],
            dropped_before(snapshot, SERIES_WAIT_TICKS, now));
    add_sum(&note, FIELD(progress, work_ticks), progress->kept_work_ticks, launches * progress->work_ticks_per_launch);
    for (size_t i = 0; i < snapshot->series.count; i++)
        if (snapshot->series.items[i].kind == SERIES_MEMORY && snapshot->series.items[i].count)
            add_memory(&note, progress, &snapshot->series.items[i]);
    draft_write(&note, progress->writer, SLOT_NOTES);
    draft_free(&note);
    progress->last_ticks = now;
    uint64_t to_next = progress->stride - (now - snapshot->header.start.ticks) % progress->stride;
    progress->due_ticks = now == end ? UINT64_MAX : end - now < to_next ? end : now + to_next;
}

static void count_call(struct old_progress *progress, const struct walk_step *step) {
    const struct old_call *call = step->call;
    uint64_t traits = call_traits(&call->call), ticks = call->call.depth ? 0 : old_call_ticks(step);
    progress->kept[SERIES_LAUNCHES] +=
        traits & TRAIT_LAUNCH && !call->call.failed && !call->is_captured && !call_is_inside(&call->call, TRAIT_LAUNCH);
    progress->kept[SERIES_WAIT_TICKS] += waits(traits) ? ticks : 0;
    progress->kept_work_ticks += traits & TRAITS_DEVICE_WORK && !waits(traits) ? ticks : 0;
}

void old_progress_follow(struct old_progress *progress, const struct walk_step *step) {
    while (progress->due_ticks != UINT64_MAX && (!step || step->event.ticks > progress->due_ticks))
        write_note(progress);
    if (progress->due_ticks == UINT64_MAX)
        return;
    if (step->sort == STEP_CALL_RETURNS && !step->call->is_paused) {
        count_call(progress, step);
    } else if (step->sort == STEP_OTHER_EVENT && step->event.tag == EVENT_ACTIVITY) {
        struct activity_event activity = old_activity(step->event);
        progress->kept[SERIES_BUSY_NS] += activity.nanoseconds;
        progress->kept[SERIES_LAUNCHES] += activity.seen == LAUNCH_UNSEEN;
    }
}
