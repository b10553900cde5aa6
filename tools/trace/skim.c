#include "tools/trace/skim.h"

enum verdict {
    WANTED,
    PASSED_BY_ITS_TIME,
    PASSED_WITH_ITS_PARENT,
};

/* The first whose time is later than this. */
static int64_t ticks_after(const struct process *process, __int128 time_ns) {
    int64_t low = INT64_MIN, high = INT64_MAX;
    while (low < high) {
        int64_t middle = low + (int64_t)(((uint64_t)high - (uint64_t)low) / 2);
        if (process->start_ns + process_duration(process, middle) > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void skim_init(struct skim *skim, const struct process *process, struct window window, uint64_t traits) {
    const struct kinds *kinds = &process->kinds;
    skim_free(skim);
    if (!process->file.header.short_ticks || !window.is_set)
        return;
    *skim = (struct skim){process, window, ticks_after(process, (__int128)window.since_ns - 1),
                          ticks_after(process, window.until_ns), allocate(kinds->rows.count)};
    for (size_t i = 0; i < kinds->all.count; i++) {
        const struct kind *kind = kinds->all.items[i];
        if (kind->row->header.sort != ROW_CALL)
            continue;
        skim->verdicts[kind->row->header.number] =
            kind_is(kind, KIND_NESTED) ? PASSED_WITH_ITS_PARENT : PASSED_BY_ITS_TIME;
        if (kind_traits(kind) & traits && !kind_outermost_with(kind->parent, TRAITS_DEVICE_WORK))
            for (; kind; kind = kind->parent)
                skim->verdicts[kind->row->header.number] = WANTED;
    }
}

void skim_free(struct skim *skim) {
    free(skim->verdicts);
    *skim = (struct skim){0};
}

static bool is_in_window(const struct skim *skim, uint64_t start_ticks, uint32_t ticks) {
    start_ticks -= skim->process->file.header.start.ticks;
    return (int64_t)(start_ticks + ticks) >= skim->since_ticks && (int64_t)start_ticks < skim->after_ticks;
}

static void count_as_kept(const struct process *process, struct repeat_event repeat, struct kept *kept,
                          const struct estimates *estimates) {
    const struct kind *kind = kinds_find_call(&process->kinds, repeat.kind / 2);
    kept->kinds[kind->index].calls++;
    kept->kinds[kind->index].ns += (uint64_t)process_duration(process, repeat.ticks);
    if (repeat.kind & 1 && estimates->usual_ns)
        kept_add_estimate(kept, kind, estimates->usual_ns[kind->index]);
}

uint64_t skim_pass(const struct skim *skim, struct event_cursor *events, bool *is_outside, struct kept *kept,
                   const struct estimates *estimates) {
    const struct process *process = skim->process;
    const uint8_t *next = events->next;
    uint64_t count = 0, ticks = events->ticks;
    for (; (size_t)(events->end - next) >= sizeof(struct repeat_event); next += sizeof(struct repeat_event), count++) {
        struct repeat_event repeat = repeat_at(next);
        if (repeat.header.tag != EVENT_REPEAT || repeat.header.size != sizeof repeat - sizeof repeat.header ||
            repeat.ticks == REPEAT_OPEN)
            break;
        enum verdict verdict = repeat.kind / 2 < process->kinds.rows.count ? skim->verdicts[repeat.kind / 2] : WANTED;
        if (verdict == PASSED_BY_ITS_TIME ? is_in_window(skim, ticks + repeat.elapsed, repeat.ticks)
                                          : verdict == WANTED || !*is_outside)
            break;
        *is_outside = true;
        ticks += repeat.elapsed;
        if (kept)
            count_as_kept(process, repeat, kept, estimates);
    }
    events->next = next;
    events->ticks = ticks;
    return count;
}
