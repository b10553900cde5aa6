#include "tools/state/sums.h"

#include <math.h>

enum {
    MOST_POINTS = 4096
};

static double number_of(const struct note *note, const struct number_field *field) {
    return fmax((double)note_number(note, field, 0), 0);
}

static double duration_of(const struct process *process, const struct note *note, const struct number_field *field) {
    return (double)process_ticks_ns(process, (uint64_t)note_number(note, field, 0));
}

static void read_memory(struct sums_point *point, const struct note *note) {
    for (const char *text = NULL; (text = note_next(note, FIELD(progress, memory), text));) {
        struct span rest = span_of(text);
        uint64_t pool = (uint64_t)span_number(span_cut(&rest, ' ')), most = (uint64_t)span_number(span_cut(&rest, ' '));
        if (pool < MEMORY_POOLS) {
            point->most_bytes[pool] = time_clamp(most);
            point->bytes[pool] = time_clamp((uint64_t)span_number(rest));
        }
    }
}

struct sums sums_read(const struct process *process) {
    struct sums sums = {0};
    const struct note *note;
    if (!process->file.header.dropped_calls)
        return sums;
    VECTOR_PUSH(sums)->time_ns = process->start_ns;
    for (size_t at = 0; sums.count < MOST_POINTS && (note = catalog_next(&process->catalog, NOTE(progress), &at));) {
        struct sums_point point = {process_time(process, note->ticks),
                                   .sums = {number_of(note, FIELD(progress, launches)),
                                            number_of(note, FIELD(progress, device_ns)),
                                            duration_of(process, note, FIELD(progress, wait_ticks)),
                                            duration_of(process, note, FIELD(progress, work_ticks))}};
        read_memory(&point, note);
        if (point.time_ns > sums.items[sums.count - 1].time_ns)
            *VECTOR_PUSH(sums) = point;
    }
    return sums;
}

/* The point that ends the stretch which holds a time, or else the last. There must be two. */
static const struct sums_point *point_after(const struct sums *sums, int64_t time_ns) {
    size_t low = 1, high = sums->count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (sums->items[middle].time_ns < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return &sums->items[low];
}

static double sum_at(const struct sums *sums, enum sum sum, int64_t time_ns) {
    const struct sums_point *after = point_after(sums, time_ns), *before = after - 1;
    double share = ((double)time_ns - (double)before->time_ns) / (double)(after->time_ns - before->time_ns);
    return before->sums[sum] + share * (after->sums[sum] - before->sums[sum]);
}

double sums_growth(const struct sums *sums, enum sum sum, struct interval when) {
    if (sums->count < 2 || !interval_length(when))
        return 0;
    return fmin(fmax(sum_at(sums, sum, when.end_ns) - sum_at(sums, sum, when.start_ns), 0), 1e18);
}

int64_t sums_device_bytes(const struct sums *sums, int64_t time_ns) {
    __int128 bytes = 0;
    for (size_t pool = 1; sums->count > 1 && pool < MEMORY_POOLS; pool++)
        bytes += point_after(sums, time_ns)->bytes[pool];
    return time_clamp(bytes);
}
