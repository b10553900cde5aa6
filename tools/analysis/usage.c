#include "tools/analysis/usage.h"

enum {
    FIRST_STEP_NS = 1000
};

static void halve(struct timeline *timeline) {
    for (size_t i = 0; i < timeline->count; i++)
        if (i % 2 == 0 || timeline->bytes[i] > timeline->bytes[i / 2])
            timeline->bytes[i / 2] = timeline->bytes[i];
    timeline->count = (timeline->count + 1) / 2;
    timeline->step_ns *= 2;
}

/* Fills the steps up to this time with what has been held since the last change. */
static void advance(struct usage *usage, int64_t time_ns) {
    struct timeline *timeline = usage->timeline;
    int64_t elapsed = time_ns > timeline->start_ns ? time_ns - timeline->start_ns : 0;
    while (elapsed / timeline->step_ns >= TIMELINE_POINTS)
        halve(timeline);
    while ((int64_t)timeline->count <= elapsed / timeline->step_ns)
        timeline->bytes[timeline->count++] = usage->live_bytes;
}

static void consider_largest(struct usage *usage, const struct allocation *allocation) {
    if (usage->largest.count < LARGEST_ALLOCATIONS)
        (void)VECTOR_PUSH(usage->largest);
    else if (allocation->bytes <= usage->largest.items[LARGEST_ALLOCATIONS - 1].bytes)
        return;
    size_t at = usage->largest.count - 1;
    for (; at > 0 && usage->largest.items[at - 1].bytes < allocation->bytes; at--)
        usage->largest.items[at] = usage->largest.items[at - 1];
    usage->largest.items[at] = *allocation;
}

void usage_start(struct usage *usage, int64_t process_start_ns) {
    if (!usage->timeline) {
        usage->timeline = allocate(sizeof *usage->timeline);
        usage->timeline->start_ns = process_start_ns;
        usage->timeline->step_ns = FIRST_STEP_NS;
    }
}

void usage_add(struct usage *usage, const struct allocation *allocation, int64_t process_start_ns) {
    usage_start(usage, process_start_ns);
    usage->allocations++;
    usage->live_allocations++;
    if (allocation->bytes < 0) {
        usage->unsized++;
        return;
    }
    advance(usage, allocation->start_ns);
    usage->live_bytes += allocation->bytes;
    ledger_add(&usage->ledger, allocation->stack, (struct amount){allocation->bytes, 1}, allocation->start_ns);
    int64_t *point = &usage->timeline->bytes[usage->timeline->count - 1];
    *point = usage->live_bytes > *point ? usage->live_bytes : *point;
    if (usage->live_bytes > usage->peak_bytes) {
        usage->peak_bytes = usage->live_bytes;
        usage->peak_ns = allocation->start_ns;
        ledger_mark(&usage->ledger, AT_PEAK, usage->peak_ns);
    }
    consider_largest(usage, allocation);
}

void usage_remove(struct usage *usage, const struct allocation *allocation) {
    advance(usage, allocation->end_ns);
    usage->live_allocations--;
    usage->live_bytes -= allocation->bytes > 0 ? allocation->bytes : 0;
    if (allocation->bytes >= 0)
        ledger_add(&usage->ledger, allocation->stack, (struct amount){-allocation->bytes, -1}, allocation->end_ns);
    for (size_t i = 0; i < usage->largest.count; i++)
        if (usage->largest.items[i].serial == allocation->serial)
            usage->largest.items[i] = *allocation;
}

int64_t usage_at(const struct usage *usage, int64_t time_ns) {
    const struct timeline *timeline = usage->timeline;
    if (!timeline || time_ns < timeline->start_ns)
        return 0;
    uint64_t step = (uint64_t)((time_ns - timeline->start_ns) / timeline->step_ns);
    return step < timeline->count ? timeline->bytes[step] : usage->live_bytes;
}

void usage_restart(struct usage *usage, int64_t time_ns) {
    size_t kept = 0;
    if (!usage->timeline)
        return;
    *usage->timeline = (struct timeline){.start_ns = time_ns, .step_ns = FIRST_STEP_NS};
    usage->peak_bytes = usage->live_bytes;
    usage->peak_ns = time_ns;
    ledger_mark(&usage->ledger, AT_PEAK, time_ns);
    usage->allocations = usage->live_allocations;
    for (size_t i = 0; i < usage->largest.count; i++)
        if (!usage->largest.items[i].end_ns)
            usage->largest.items[kept++] = usage->largest.items[i];
    usage->largest.count = kept;
}

void usage_finish(struct usage *usage, int64_t end_ns) {
    if (usage->timeline)
        advance(usage, end_ns);
}

void usage_free(struct usage *usage) {
    free(usage->largest.items);
    free(usage->timeline);
    ledger_free(&usage->ledger);
}
