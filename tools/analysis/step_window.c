#include "tools/analysis/step_window.h"

enum {
    RECENT_STEPS = 20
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
        for (enum step_figure figure = 0; figure < STEP_FIGURES; figure++)
            part.figures[figure] = time_clamp((__int128)step_mean(row, figure) * part.count);
    }
    return part;
}

struct steps steps_in_window(const struct run *run, struct process *process) {
    struct window window = process->window;
    struct run alone = *run;
    struct analysis whole;
    alone.processes = (struct process_list){&process, 1};
    process->window = (struct window){0};
    analysis_read(&whole, &alone, ANALYSE_STEPS, NULL, 0);
    process->window = window;
    const struct steps *all = &whole.processes.items[0].steps;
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
    analysis_free(&whole);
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
