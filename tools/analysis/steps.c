#include "tools/analysis/steps.h"

#include "tools/trace/process.h"

/* When a step starts. The one after the last starts at the end. */
static int64_t start_of(const struct steps *steps, uint64_t number) {
    size_t low = 0, high = steps->rows.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(steps->rows.items[middle].number <= number ? &low : &high) = middle;
    }
    const struct step *row = &steps->rows.items[low];
    return row->when.start_ns + (int64_t)((__int128)interval_length(row->when) * (number - row->number) / row->count);
}

struct interval steps_interval(const struct steps *steps, uint64_t first, uint64_t last) {
    if (first >= steps->count || last < first)
        return (struct interval){0};
    return (struct interval){start_of(steps, first), start_of(steps, last < steps->count ? last + 1 : steps->count)};
}

struct step *steps_row_at(const struct steps *steps, int64_t time_ns) {
    size_t low = 0, high = steps->rows.count;
    if (steps->found < high && interval_holds(steps->rows.items[steps->found].when, time_ns))
        return &steps->rows.items[steps->found];
    if (high && steps->rows.items[high - 1].when.start_ns <= time_ns)
        low = high - 1;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(steps->rows.items[middle].when.start_ns <= time_ns ? &low : &high) = middle;
    }
    ((struct steps *)steps)->found = low;
    return high && interval_holds(steps->rows.items[low].when, time_ns) ? &steps->rows.items[low] : NULL;
}

int64_t steps_number_at(const struct steps *steps, int64_t time_ns) {
    const struct step *row = steps_row_at(steps, time_ns);
    int64_t length = row ? interval_length(row->when) : 0;
    if (!length)
        return -1;
    return (int64_t)(row->number + (__int128)(time_ns - row->when.start_ns) * row->count / length);
}

struct step steps_sum(const struct steps *steps, size_t first, size_t end) {
    struct step sum = steps->rows.items[first];
    for (const struct step *row = steps->rows.items + first + 1; row < steps->rows.items + end; row++) {
        for (enum step_figure figure = 0; figure < STEP_FIGURES; figure++)
            sum.figures[figure] = time_clamp((__int128)sum.figures[figure] + row->figures[figure]);
        sum.count += row->count;
        sum.when.end_ns = row->when.end_ns;
        sum.live_bytes = row->live_bytes;
        sum.done_ns = row->done_ns > sum.done_ns ? row->done_ns : sum.done_ns;
        sum.is_estimate |= row->is_estimate;
    }
    return sum;
}

struct weighted {
    int64_t value;
    uint64_t weight;
};

/* Halves the range of values, which is many times as quick as sorting a long run's steps. */
static int64_t weighted_median(const struct weighted *values, size_t count, uint64_t total_weight) {
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (size_t i = 0; i < count; i++) {
        low = values[i].value < low ? values[i].value : low;
        high = values[i].value > high ? values[i].value : high;
    }
    while (low < high) {
        int64_t middle = low + (int64_t)(((uint64_t)high - (uint64_t)low) / 2);
        uint64_t weight = 0;
        for (size_t i = 0; i < count; i++)
            weight += values[i].weight * (values[i].value <= middle);
        if (weight * 2 >= total_weight)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct step steps_median(const struct steps *steps, size_t first, size_t end) {
    struct step median = steps_sum(steps, first, end);
    struct weighted *values = allocate((end - first) * sizeof *values);
    for (enum step_figure figure = 0; figure < STEP_FIGURES; figure++) {
        for (size_t i = first; i < end; i++)
            values[i - first] = (struct weighted){step_mean(&steps->rows.items[i], figure), steps->rows.items[i].count};
        median.figures[figure] = weighted_median(values, end - first, median.count);
    }
    free(values);
    median.count = 1;
    return median;
}

size_t steps_warm_up(const struct steps *steps) {
    return steps->rows.count > 2 * WARM_UP_STEPS ? WARM_UP_STEPS : 0;
}

void steps_free(struct steps *steps) {
    free(steps->rows.items);
    *steps = (struct steps){0};
}
