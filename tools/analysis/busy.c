#include "tools/analysis/busy.h"

#include "tools/analysis/timing.h"
#include "tools/base/sort.h"
#include "tools/state/dropped.h"

enum {
    MAX_PENDING = 1 << 14,
    SHORTEST_GAP_NS = 100000
};

static void add_time(struct busy *busy, int64_t ns) {
    busy->busy_ns = time_clamp((__int128)busy->busy_ns + ns);
}

/* The dropped period is no part of the span, so the work that some lanes kept from it must not count either. */
static int64_t length_outside_dropped(const struct busy *busy, struct interval interval) {
    return interval_length(interval) - interval_length(interval_overlap(interval, busy->dropped));
}

static void add_gap(struct busy *busy, struct interval gap) {
    int64_t length = interval_length(gap);
    size_t at = busy->gap_count;
    if (length < SHORTEST_GAP_NS)
        return;
    while (at && interval_length(busy->gaps[at - 1].when) < length)
        at--;
    if (at == KEPT_GAPS)
        return;
    busy->gap_count += busy->gap_count < KEPT_GAPS;
    memmove(&busy->gaps[at + 1], &busy->gaps[at], (busy->gap_count - at - 1) * sizeof *busy->gaps);
    busy->gaps[at] = (struct idle_gap){.when = gap};
}

/* Work that ran long on another stream can be reported after the gaps around it were settled. */
static void fill_gaps(struct busy *busy, struct interval work) {
    struct interval gaps[KEPT_GAPS];
    size_t count = busy->gap_count;
    bool fills_any = false;
    for (size_t i = 0; i < count; i++) {
        gaps[i] = busy->gaps[i].when;
        fills_any |= interval_length(interval_overlap(gaps[i], work)) > 0;
    }
    if (!fills_any)
        return;
    busy->gap_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct interval gap = gaps[i];
        int64_t filled = interval_length(interval_overlap(gap, work));
        add_time(busy, filled);
        add_gap(busy, filled ? (struct interval){gap.start_ns, work.start_ns} : gap);
        if (filled)
            add_gap(busy, (struct interval){work.end_ns, gap.end_ns});
    }
}

static void settle(struct busy *busy, struct interval work) {
    struct interval gap = {busy->has_settled ? busy->settled_ns : work.start_ns, work.start_ns};
    if (!interval_length(interval_overlap(gap, busy->dropped)))
        add_gap(busy, gap);
    int64_t from = gap.start_ns > work.start_ns ? gap.start_ns : work.start_ns;
    add_time(busy, length_outside_dropped(busy, (struct interval){from, work.end_ns}));
    busy->settled_ns = work.end_ns > from ? work.end_ns : from;
    busy->has_settled = true;
}

static void settle_oldest(struct busy *busy, size_t count) {
    struct interval *items = busy->pending.items;
    sort_by_time(items, busy->pending.count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        settle(busy, items[i]);
    busy->pending.count -= count;
    if (count)
        memmove(items, items + count, busy->pending.count * sizeof *items);
}

static void begin(struct busy *busy, const struct process *process, struct interval first) {
    busy->span = first;
    busy->is_partial = process->file.header.lost_activities || damage_exists(&process->file.damage);
    busy->dropped = dropped_period(process);
}

void busy_add(struct busy *busy, const struct process *process, const struct activity *activity, int64_t submitted_ns,
              int64_t seen_ns) {
    struct interval work = {activity->start_ns, activity->start_ns + activity->duration_ns};
    if (!activity->has_start)
        work = (struct interval){submitted_ns >= 0 ? submitted_ns : seen_ns - activity->duration_ns, seen_ns};
    if (!busy->activities++)
        begin(busy, process, work);
    busy->source = source_of_sum(busy->source, activity->source);
    busy->span.start_ns = work.start_ns < busy->span.start_ns ? work.start_ns : busy->span.start_ns;
    busy->span.end_ns = work.end_ns > busy->span.end_ns ? work.end_ns : busy->span.end_ns;
    if (!activity->has_start) {
        busy->is_upper_bound = true;
        int64_t room = length_outside_dropped(busy, work);
        add_time(busy, room < interval_length(work) && room < activity->duration_ns ? room : activity->duration_ns);
        return;
    }
    if (busy->has_settled && work.start_ns < busy->settled_ns)
        fill_gaps(busy, work);
    *VECTOR_PUSH(busy->pending) = work;
    if (busy->pending.count == MAX_PENDING)
        settle_oldest(busy, MAX_PENDING / 2);
}

void busy_finish(struct busy *busy, int64_t start_up_end_ns) {
    size_t kept = 0;
    settle_oldest(busy, busy->pending.count);
    for (size_t i = 0; i < busy->gap_count && kept < SHOWN_GAPS; i++)
        if (busy->gaps[i].when.start_ns >= start_up_end_ns)
            busy->gaps[kept++] = busy->gaps[i];
    busy->gap_count = kept;
    free(busy->pending.items);
    busy->pending.items = NULL;
    busy->span_ns = length_outside_dropped(busy, busy->span);
    if (busy->busy_ns > busy->span_ns)
        busy->busy_ns = busy->span_ns;
}
