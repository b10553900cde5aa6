#include "tools/commands/stretch.h"

#include "tools/analysis/step_mark_check.h"
#include "tools/analysis/step_window.h"
#include "tools/base/message.h"
#include "tools/base/progress.h"

#include <inttypes.h>

/* A process without steps, such as a loader's worker, takes the time of the others'. */
static void narrow_to_steps(const char *typed, const struct run *run, struct interval *stretches) {
    struct span rest = span_of(typed);
    uint64_t first = (uint64_t)span_number(span_cut(&rest, '-')),
             last = rest.length ? (uint64_t)span_number(rest) : first;
    struct interval all = {INT64_MAX, INT64_MIN};
    uint64_t most = 0;
    if (strchr(typed, ',') || first > last)
        fail("--steps needs one step or one range, such as 10-19, not '%s'", typed);
    progress_start(run_file_bytes(run));
    for (size_t i = 0; i < run->processes.count; i++) {
        process_load(run->processes.items[i]);
        const struct steps *steps = steps_number(run, run->processes.items[i]);
        process_unload(run->processes.items[i]);
        struct interval own = stretches[i] = steps_interval(steps, first, last);
        most = steps->count > most ? steps->count : most;
        if (interval_length(own))
            all = (struct interval){own.start_ns < all.start_ns ? own.start_ns : all.start_ns,
                                    own.end_ns > all.end_ns ? own.end_ns : all.end_ns};
    }
    progress_start(0);
    if (!most)
        fail("this run has no steps: use --since and --until, or mark them with --step-at");
    if (!interval_length(all))
        fail("this run has no step %" PRIu64 ": its steps are 0-%" PRIu64, first, most - 1);
    for (size_t i = 0; i < run->processes.count; i++) {
        stretches[i] = interval_length(stretches[i]) ? stretches[i] : all;
        stretches[i].end_ns--; /* the next step begins there */
    }
}

void stretch_mark_steps(const struct stretch *stretch, const struct run *run) {
    for (size_t i = 0; i < run->processes.count; i++)
        run->processes.items[i]->step_at = stretch->step_at;
}

void stretch_apply(const struct stretch *stretch, const struct run *run) {
    struct interval *stretches = allocate(run->processes.count * sizeof *stretches);
    if (stretch->since_ns > stretch->until_ns)
        fail("--since is later than --until");
    if (stretch->step_at)
        mark_check(stretch->step_at, run);
    stretch_mark_steps(stretch, run);
    if (stretch->steps)
        narrow_to_steps(stretch->steps, run, stretches);
    for (size_t i = 0; stretch_is_set(stretch) && i < run->processes.count; i++) {
        struct interval when = {stretch->since_ns, stretch->until_ns};
        when = stretch->steps ? interval_overlap(when, stretches[i]) : when;
        run->processes.items[i]->window =
            (struct window){.is_set = true, .since_ns = when.start_ns, .until_ns = when.end_ns};
    }
    free(stretches);
}
