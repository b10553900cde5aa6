#include "tools/convert/import/step_marks.h"

enum {
    FEWEST_OTHER_MARKS = 3
};

struct times {
    VECTOR(int64_t) all;
};

static struct times times_of_work(const struct recorded_process *process, bool only_backward) {
    struct times times = {0};
    for (size_t i = 0; i < process->calls.count; i++)
        if (process->calls.items[i].work_plus_one && (!only_backward || process->calls.items[i].is_backward))
            *VECTOR_PUSH(times.all) = process->calls.items[i].start_ns;
    VECTOR_SORT(times.all, compare_times);
    return times;
}

static bool has_time_in(const struct times *times, struct interval when) {
    size_t low = 0, high = times->all.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (times->all.items[middle] < when.start_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low < times->all.count && times->all.items[low] < when.end_ns;
}

/* The outermost ranges whose names start so. */
static struct step_marks ranges_named(const struct recording *recording, const struct recorded_process *process,
                                      const char *start, const char *basis) {
    struct step_marks marks = {.basis = basis};
    size_t kept = 0;
    for (size_t i = 0; i < process->scopes.count; i++) {
        const struct recorded_scope *scope = &process->scopes.items[i];
        if (scope->sort == SCOPE_RANGE && recording_text_starts(recording, scope->name, start))
            *VECTOR_PUSH(marks.all) = (struct interval){scope->start_ns, scope->end_ns};
    }
    VECTOR_SORT(marks.all, compare_times);
    for (size_t i = 0; i < marks.all.count; i++)
        if (!kept || marks.all.items[i].start_ns >= marks.all.items[kept - 1].end_ns)
            marks.all.items[kept++] = marks.all.items[i];
    marks.all.count = kept;
    return marks;
}

/* A step ends with its optimizer, or with the last of several that no backward work comes between. */
static void end_at_marks(struct step_marks *marks, const struct recorded_process *process, int64_t start_ns) {
    struct times backward = times_of_work(process, true);
    size_t kept = 0;
    for (size_t i = 0; i < marks->all.count; i++) {
        struct interval step = {kept ? marks->all.items[kept - 1].end_ns : start_ns, marks->all.items[i].end_ns};
        if (kept && backward.all.count && !has_time_in(&backward, step))
            marks->all.items[kept - 1].end_ns = step.end_ns;
        else
            marks->all.items[kept++] = step;
    }
    marks->all.count = kept;
    free(backward.all.items);
}

/* A step lasts from one batch to the next, and the last one to the end of the work. */
static void start_at_marks(struct step_marks *marks, const struct times *work) {
    for (size_t i = 0; i < marks->all.count && work->all.count; i++)
        marks->all.items[i].end_ns =
            i + 1 < marks->all.count ? marks->all.items[i + 1].start_ns : work->all.items[work->all.count - 1] + 1;
}

/* A loader's last call only says that it has no more. */
static void drop_empty(struct step_marks *marks, const struct times *work) {
    size_t kept = 0;
    for (size_t i = 0; i < marks->all.count; i++)
        if (has_time_in(work, marks->all.items[i]))
            marks->all.items[kept++] = marks->all.items[i];
    marks->all.count = kept;
}

struct step_marks step_marks_find(const struct recording *recording, const struct recorded_process *process,
                                  int64_t start_ns) {
    struct step_marks optimizer = ranges_named(recording, process, RANGE_OF_OPTIMIZER, "one step of the optimizer"),
                      profiler = ranges_named(recording, process, RANGE_OF_PROFILER, "one step of the profiler"),
                      loader = ranges_named(recording, process, RANGE_OF_LOADER, "one batch of the loader");
    struct step_marks *all[] = {&optimizer, &profiler, &loader}, chosen = {0};
    struct times work = times_of_work(process, false);
    end_at_marks(&optimizer, process, start_ns);
    start_at_marks(&loader, &work);
    for (size_t i = 0; i < COUNT_OF(all); i++)
        drop_empty(all[i], &work);
    /* Where the two agree, the profiler's marks are at the top of the loop. */
    if (optimizer.all.count && optimizer.all.count == profiler.all.count) {
        profiler.basis = optimizer.basis;
        chosen = profiler;
    } else if (optimizer.all.count) {
        chosen = optimizer;
    } else if (profiler.all.count >= FEWEST_OTHER_MARKS) {
        chosen = profiler;
    } else if (loader.all.count >= FEWEST_OTHER_MARKS) {
        chosen = loader;
    }
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i]->all.items != chosen.all.items)
            free(all[i]->all.items);
    free(work.all.items);
    return chosen;
}
