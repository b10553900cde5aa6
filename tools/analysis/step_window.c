#include "tools/analysis/step_window.h"
#include "tools/state/dropped.h"

enum {
    RECENT_STEPS = 20,
    MARGIN_NS = 200000000, /* read before and after a window, for what the queues hold at its edges */
};

/* Of a row of several steps, those that start in the window, each with the mean. */
static struct step cut_row(const struct steps *steps, const struct step *row, struct window window) {
    struct step part = *row;
    int64_t first = steps_number_at(steps, window.since_ns), last = steps_number_at(steps, window.until_ns);
    uint64_t end = row->number + row->count;
    if (window.since_ns > row->when.start_ns && first >= 0)
        part.number =
            (uint64_t)first + (steps_interval(steps, (uint64_t)first, (uint64_t)first).start_ns < window.since_ns);
    if (window.until_ns < row->when.end_ns && last >= 0)
        end = (uint64_t)last + 1;
    part.count = end > part.number ? end - part.number : 0;
    if (part.count && part.count != row->count) {
        part.when = steps_interval(steps, part.number, end - 1);
        part.paced_ns += part.when.start_ns - row->when.start_ns;
        for (enum step_figure figure = 0; figure < STEP_FIGURES; figure++)
            part.figures[figure] = time_clamp((__int128)step_mean(row, figure) * part.count);
    }
    return part;
}

/* Only the rhythm tells where the last step ends, and what the size cap has dropped. */
static bool can_follow(const struct steps *numbered, struct window window, struct window read) {
    for (size_t i = 0; numbered && i < numbered->rows.count; i++) {
        const struct step *row = &numbered->rows.items[i];
        bool is_whole =
            !row->is_estimate && (i + 1 == numbered->rows.count || row[1].when.start_ns == row->when.end_ns);
        if (!is_whole && window_overlaps(read, row->when.start_ns, row->when.end_ns))
            return false;
    }
    return numbered && numbered->rows.count && read.is_set &&
           window.until_ns < numbered->rows.items[numbered->rows.count - 1].when.start_ns;
}

static struct steps read_steps(const struct run *run, struct process *process, struct window read) {
    struct window window = process->window;
    struct interval dropped = dropped_period(process);
    struct run alone = *run;
    struct analysis analysis;
    alone.processes = (struct process_list){&process, 1};
    process->window = read;
    process->window.numbers_steps = true;
    if (can_follow(process->numbered, window, read) && !window_overlaps(read, dropped.start_ns, dropped.end_ns))
        process->window.numbered = process->numbered;
    analysis_read(&analysis, &alone, ANALYSE_STEPS, NULL, 0);
    process->window = window;
    struct steps steps = analysis.processes.items[0].steps;
    analysis.processes.items[0].steps = (struct steps){0};
    analysis_free(&analysis);
    return steps;
}

/* Two rows more on either side, since a step's figures depend on the one before it. */
static struct interval rows_around(const struct steps *steps, struct window window) {
    struct interval around = {INT64_MAX, INT64_MIN};
    for (size_t i = 0, count = steps->rows.count; i < count; i++) {
        const struct step *rows = steps->rows.items;
        if (!window_overlaps(window, rows[i].when.start_ns, rows[i].when.end_ns))
            continue;
        if (around.start_ns == INT64_MAX)
            around.start_ns = rows[i < 2 ? 0 : i - 2].when.start_ns;
        around.end_ns = rows[i + 2 < count ? i + 2 : count - 1].when.end_ns;
    }
    return around;
}

/*
 * Only the steps that overlap the window are sure to have their figures. A step may reach beyond any margin,
 * and the estimated ones go by all the others.
 */
static struct steps steps_around(const struct run *run, struct process *process, struct window window) {
    struct interval dropped = dropped_period(process);
    if (!process->file.header.short_ticks || window_overlaps(window, dropped.start_ns, dropped.end_ns))
        return read_steps(run, process, (struct window){0});
    if (window.since_ns > window.until_ns)
        return read_steps(run, process, window);
    struct window read = {true, time_clamp(window.since_ns) - MARGIN_NS,
                          .until_ns = time_clamp(window.until_ns) + MARGIN_NS};
    struct steps steps = read_steps(run, process, read);
    struct interval around = rows_around(&steps, window);
    if (around.start_ns >= read.since_ns && around.end_ns <= read.until_ns)
        return steps;
    steps_free(&steps);
    return read_steps(run, process,
                      (struct window){true, around.start_ns - MARGIN_NS, .until_ns = around.end_ns + MARGIN_NS});
}

const struct steps *steps_number(const struct run *run, struct process *process) {
    struct steps steps = steps_around(run, process, EMPTY_WINDOW);
    size_t size = steps.rows.count * sizeof *steps.rows.items;
    struct steps *kept = process->numbered = reallocate(process->numbered, sizeof *kept + size);
    *kept = steps;
    kept->rows.items = (struct step *)(kept + 1);
    if (size)
        memcpy(kept->rows.items, steps.rows.items, size);
    steps_free(&steps);
    return kept;
}

struct steps steps_in_window(const struct run *run, struct process *process) {
    struct window window = process->window;
    struct steps whole = steps_around(run, process, window);
    const struct steps *all = &whole;
    struct steps steps = {
        .source = all->source, .basis = all->basis, .site = all->site, .has_only_layers = all->has_only_layers};
    for (size_t i = 0; i < all->rows.count; i++) {
        const struct step *row = &all->rows.items[i];
        struct step part = window_overlaps(window, row->when.start_ns, row->when.end_ns - 1) ? cut_row(all, row, window)
                                                                                             : (struct step){0};
        if (part.count)
            *VECTOR_PUSH(steps.rows) = part;
        steps.count += part.count;
    }
    if (steps.count)
        steps.typical = steps_median(&steps, 0, steps.rows.count);
    steps_free(&whole);
    return steps;
}

int64_t steps_recent_ns(const struct steps *steps) {
    size_t end = steps->rows.count;
    return end ? steps_median(steps, end > RECENT_STEPS ? end - RECENT_STEPS : 0, end).figures[STEP_DURATION] : -1;
}

const struct process_analysis *analysis_stepping_process(const struct analysis *analysis) {
    const struct process_analysis *chosen = NULL;
    for (size_t i = 0; i < analysis->processes.count; i++)
        if (analysis->processes.items[i].steps.count > (chosen ? chosen->steps.count : 0))
            chosen = &analysis->processes.items[i];
    return chosen;
}
