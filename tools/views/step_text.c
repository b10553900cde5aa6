#include "tools/render/plot.h"
#include "tools/render/units.h"
#include "tools/views/step_view.h"

char *steps_headline(const struct steps *steps) {
    const int64_t *typical = steps->typical.figures;
    struct text line = {0};
    text_format(&line, "%s step%s, typically %s: ", unit_count((int64_t)steps->count).text, plural(steps->count),
                unit_duration(typical[STEP_DURATION]).text);
    if (steps->source) {
        const char *mark = source_mark(steps->source);
        int64_t collective_ns = typical[STEP_BUSY] - typical[STEP_WORKING];
        text_format(&line, "the device works for %s%s", mark, unit_duration(typical[STEP_WORKING]).text);
        if (collective_ns > typical[STEP_DURATION] / 100)
            text_format(&line, " and is only in collectives for %s%s", mark, unit_duration(collective_ns).text);
        text_add(&line, ", and ");
    }
    text_format(&line, "the host works for %s and waits for %s.", unit_duration(typical[STEP_HOST]).text,
                unit_duration(typical[STEP_WAIT]).text);
    return text_take(&line);
}

/* The scale leaves out the warm-up, which would flatten the rest. */
static void print_plot(const struct terminal *terminal, const struct steps *steps) {
    double heights[PLOT_WIDTH], top = 1;
    size_t width = plot_width(terminal), first = 0;
    const struct step *rows = steps->rows.items;
    width = steps->count < width ? width / steps->count * steps->count : width;
    for (size_t column = 0; column < width; column++) {
        uint64_t from = rows->number + (uint64_t)((__int128)steps->count * column / width),
                 until = rows->number + (uint64_t)((__int128)steps->count * (column + 1) / width);
        while (first + 1 < steps->rows.count && rows[first + 1].number <= from)
            first++;
        size_t end = first + 1;
        while (end < steps->rows.count && rows[end].number < until)
            end++;
        struct step sum = steps_sum(steps, first, end);
        heights[column] = (double)step_mean(&sum, STEP_DURATION);
        top = first >= steps_warm_up(steps) && heights[column] > top ? heights[column] : top;
    }
    for (size_t column = 0; column < width; column++)
        heights[column] /= top;
    char *left = string_format("step %s", unit_id(rows->number).text);
    plot_print(terminal, heights, width, unit_duration((int64_t)top).text, left,
               unit_id(rows->number + steps->count - 1).text);
    free(left);
}

/* Where the run of rows that are within a factor of the mean so far ends. */
static size_t end_of_like_rows(const struct steps *steps, size_t first, double factor) {
    double total = 0, count = 0;
    size_t end = first;
    for (; end < steps->rows.count; end++) {
        const struct step *row = &steps->rows.items[end];
        double duration = (double)step_mean(row, STEP_DURATION) + 1;
        if (count && (row->is_estimate != row[-1].is_estimate || duration > total / count * factor ||
                      duration * factor < total / count))
            break;
        total += duration * (double)row->count;
        count += (double)row->count;
    }
    return end;
}

/* The finest folding that fits, or 0 if none is needed. */
static double folding_factor(const struct steps *steps, size_t room) {
    double margin = 0.1;
    if (steps->rows.count <= room)
        return 0;
    for (int tries = 0; tries < 100; tries++, margin *= 1.5) {
        size_t lines = 0;
        for (size_t at = 0; at < steps->rows.count && lines <= room; lines++)
            at = end_of_like_rows(steps, at, 1 + margin);
        if (lines <= room)
            break;
    }
    return 1 + margin;
}

static void print_steps(const struct terminal *terminal, const struct process_analysis *result,
                        struct excerpt excerpt) {
    const struct steps *steps = &result->steps;
    char *headline = steps_headline(steps);
    terminal_line(terminal, STYLE_BOLD, "%s", headline);
    free(headline);
    terminal_line(terminal, STYLE_PLAIN, "A step is %s%s%s.", steps->basis, steps->site ? " at " : "",
                  steps->site ? steps->site->label : "");
    print_plot(terminal, steps);
    terminal_blank(terminal);
    struct listing listing = listing_begin(&step_table, excerpt, NULL);
    double factor = folding_factor(steps, excerpt.rows);
    for (size_t at = 0, end; at < steps->rows.count; at = end) {
        end = factor ? end_of_like_rows(steps, at, factor) : at + 1;
        struct step sum = steps_sum(steps, at, end);
        listing_add(&listing, result, &sum);
    }
    listing_print(&listing, terminal, NULL);
    if (factor)
        terminal_line(
            terminal, STYLE_DIM,
            "A range shows the mean of steps that are alike, and the last one's memory. --top 0 lists each one.");
    if (steps_sum(steps, 0, steps->rows.count).is_estimate)
        terminal_line(terminal, STYLE_DIM,
                      "The size cap dropped the calls of the estimated steps, so their figures come from sums.");
}

static void print_block(const struct terminal *terminal, const struct analysis *analysis,
                        const struct process_analysis *result, struct excerpt excerpt) {
    if (result->process->rank != NO_RANK)
        terminal_line(terminal, STYLE_DIM, "Rank %d, pid %u", result->process->rank, result->process->pid);
    else if (analysis->processes.count > 1)
        terminal_line(terminal, STYLE_DIM, "Process %u", result->process->pid);
    if (result->steps.count)
        print_steps(terminal, result, excerpt);
    else
        terminal_line(terminal, STYLE_BOLD, "No steps.");
    terminal_blank(terminal);
}

static void describe(struct alike *alike, const struct process_analysis *result) {
    static const enum step_figure times[] = {STEP_DURATION, STEP_WORKING, STEP_WAIT, STEP_HOST};
    const struct steps *steps = &result->steps;
    if (!steps->count)
        return;
    /* A stall shows only in the mean. */
    struct step sum = steps_sum(steps, steps_warm_up(steps), steps->rows.count);
    alike_add_fact(alike, span_of(steps->basis));
    alike_add_figure(alike, UNIT_COUNT, (double)steps->count);
    alike_add_figure(alike, UNIT_COUNT, (double)steps->typical.figures[STEP_LAUNCHES]);
    alike_add_figure(alike, UNIT_BYTES, (double)sum.live_bytes);
    alike_add_figure(alike, UNIT_DURATION, (double)step_mean(&sum, STEP_DURATION));
    for (size_t i = 0; i < COUNT_OF(times); i++)
        alike_add_figure(alike, UNIT_DURATION, (double)steps->typical.figures[times[i]]);
}

const struct block_view step_blocks = {describe, print_block};
