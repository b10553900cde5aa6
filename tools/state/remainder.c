#include "tools/state/remainder.h"

static int64_t excess(uint64_t total, uint64_t kept) {
    return total > kept ? time_clamp(total - kept) : 0;
}

static int64_t difference(uint64_t total, uint64_t kept) {
    return time_clamp((__int128)total - kept);
}

/* Each event's time was rounded, so without a gap a difference in time alone is none. */
static int64_t excess_ns(const struct process *process, int64_t calls, uint64_t ticks, uint64_t kept_ns) {
    return calls > 0 || process->file.header.dropped_calls ? excess((uint64_t)process_ticks_ns(process, ticks), kept_ns)
                                                           : 0;
}

struct remainder remainder_of_kind(const struct process *process, const struct kind *kind) {
    const struct kept_kind *kept = &process_kept(process)->kinds[kind->index];
    const struct kind_row *row = kind->row;
    bool may_hand_on = process->file.header.bounds & BOUND_KINDS;
    struct remainder rest = {.calls = (may_hand_on ? difference : excess)(row->calls[0] + row->calls[1], kept->calls)};
    if (row->header.sort == ROW_PIECE) {
        rest.ns = excess(row->measured.ns, kept->ns);
        return rest;
    }
    rest.ns =
        row->flags & KIND_SUMMARY ? time_clamp(row->measured.ns) : excess_ns(process, rest.calls, row->ticks, kept->ns);
    rest.outermost_ns = row->flags & KIND_NESTED ? 0 : rest.ns;
    rest.timed_calls =
        rest.calls > 0 || process->file.header.dropped_calls ? difference(row->measured.calls, kept->timed_calls) : 0;
    rest.estimates = (may_hand_on ? difference : excess)(row->calls[1], kept->estimates);
    rest.estimated_ns = difference(kind_estimated_ns(&row->estimate, row->calls[1]), kept->estimated_ns);
    return rest;
}

struct remainder remainder_of_counter(const struct process *process, const struct function *function,
                                      bool only_dropped) {
    const struct kept_counter *kept = &process_kept(process)->counters[function->counter];
    const struct counter *counter = &process->lanes.counters[function->counter];
    int64_t dropped = excess(counter->timed_calls, kept->calls);
    return (struct remainder){.calls = only_dropped ? dropped : excess(counter->calls, kept->calls),
                              .ns = excess_ns(process, dropped, counter->ticks, kept->ns),
                              .outermost_ns =
                                  excess_ns(process, dropped, counter->outermost_ticks, kept->outermost_ns)};
}

struct dropped_calls remainder_count(const struct process *process,
                                     bool (*is_wanted)(const struct kind *kind, const void *context),
                                     const void *context) {
    struct dropped_calls sum = {0};
    bool has_dropped = process->file.header.dropped_calls && !process->window.last_blocks;
    for (size_t i = 0; has_dropped && i < process->kinds.all.count; i++) {
        const struct kind *row = process->kinds.all.items[i];
        bool is_failure = row->row->header.sort == ROW_FAILURE;
        const struct kind *kind = is_failure ? row->parent : row;
        if (kind && kind->row->header.sort == ROW_CALL && !kind_is(kind, KIND_CAPTURED) && is_wanted(kind, context))
            *(is_failure ? &sum.errors : &sum.calls) += (uint64_t)remainder_of_kind(process, row).calls;
    }
    sum.calls = (int64_t)sum.calls > 0 ? sum.calls : 0;
    sum.errors = sum.errors < sum.calls ? sum.errors : sum.calls;
    return sum;
}
