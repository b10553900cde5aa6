#include "tools/diagnose/pauses.h"

#include "tools/diagnose/looks.h"

enum {
    TIMES_THE_USUAL = 10,
    TIMES_THE_LONGEST = 3,
};

static const int64_t shortest_pause = 20 * MILLISECOND, shortest_interrupted = 3 * SECOND;

void habit_add(struct habit *habit, int64_t ns) {
    if (ns > habit->longest_ns)
        *habit = (struct habit){ns, habit->longest_ns};
    else if (ns > habit->second_ns)
        habit->second_ns = ns;
}

int64_t habit_limit(struct habit habit) {
    __int128 usual = (__int128)habit.second_ns * TIMES_THE_USUAL, once = (__int128)habit.longest_ns * TIMES_THE_LONGEST;
    return time_clamp(usual > once ? usual : once);
}

void habits_add(struct map *habits, uint64_t place, int64_t ns) {
    struct habit *habit = map_get(habits, place);
    if (!habit)
        map_put(habits, place, habit = allocate(sizeof *habit));
    habit_add(habit, ns);
}

struct habit habits_at(const struct map *habits, uint64_t place) {
    const struct habit *habit = map_get(habits, place);
    return habit ? *habit : (struct habit){0};
}

void pauses_add_sample(struct pauses *pauses, const struct stack *stack, int64_t ns) {
    size_t i = 0;
    if (!stack || pauses->interrupted_ns)
        return;
    while (i < pauses->line_count && pauses->lines[i].site != stack->site)
        i++;
    /* A long pause goes through many lines, so the least of them makes room. */
    if (i == COUNT_OF(pauses->lines)) {
        for (size_t other = i = 0; other < pauses->line_count; other++)
            i = pauses->lines[other].ns < pauses->lines[i].ns ? other : i;
    } else if (i == pauses->line_count) {
        pauses->lines[pauses->line_count++].site = NULL;
    }
    int64_t before_ns = pauses->lines[i].site == stack->site ? pauses->lines[i].ns : 0;
    pauses->lines[i] = (struct paused_line){stack->site, time_clamp((__int128)before_ns + ns)};
    if (before_ns >= shortest_interrupted && !pauses->waiting)
        pauses->waiting = stack;
}

/* Where the last look of the pause found the thread, or 0. */
static uint64_t place_of_last_look(struct pauses *pauses, const struct process *process, int64_t end_ns) {
    const struct note *last = NULL, *note;
    for (size_t at = pauses->next_note;
         (note = catalog_next(&process->catalog, NOTE(standstill), &at)) && process_time(process, note->ticks) < end_ns;
         pauses->next_note = at)
        last = process_time(process, note->ticks) > pauses->since_ns ? note : NULL;
    if (!last)
        return 0;
    struct look look;
    look_read(&look, process, last);
    const struct task *worker = look_worker(&look, pauses->worker);
    return worker ? task_place(worker) : 0;
}

static void end_pause(struct pauses *pauses, const struct inquiry *inquiry, int64_t end_ns) {
    struct interval dropped = dropped_period(inquiry->process);
    int64_t ns = end_ns - pauses->since_ns;
    if (inquiry->dropped_work && pauses->since_ns < dropped.end_ns && end_ns > dropped.start_ns)
        return;
    uint64_t place = ns >= SECOND ? place_of_last_look(pauses, inquiry->process, end_ns) : 0;
    if (!place && !pauses->line_count)
        habit_add(&pauses->unplaced, ns);
    for (const struct paused_line *line = pauses->lines; line < pauses->lines + pauses->line_count; line++) {
        habits_add(&pauses->habits, (uintptr_t)line->site, line->ns);
        place = place == (uintptr_t)line->site ? 0 : place;
    }
    if (place)
        habits_add(&pauses->habits, place, ns);
}

/* Python runs a signal's handler on top of the frame that waits, and the handler may save a checkpoint. */
static bool comes_from_handler(const struct pauses *pauses, const struct call *call) {
    for (const struct stack *stack = pauses->waiting ? call_stack(call) : NULL; stack; stack = stack->outer)
        if (stack->outer == pauses->waiting)
            return true;
    return false;
}

void pauses_add_call(struct pauses *pauses, const struct inquiry *inquiry, const struct call *call) {
    bool is_work = call_traits(call) & TRAITS_DEVICE_WORK;
    if (!is_work && !(call_traits(call) & TRAIT_WAIT && call->outcome == CALL_RETURNED))
        return;
    if (comes_from_handler(pauses, call)) {
        pauses->interrupted_ns = pauses->interrupted_ns ? pauses->interrupted_ns : call->start_ns;
        return;
    }
    if (pauses->since_ns && call->start_ns - pauses->since_ns >= shortest_pause)
        end_pause(pauses, inquiry, call->start_ns);
    int64_t end_ns = call->outcome == CALL_RETURNED ? call->end_ns : call->start_ns;
    pauses->since_ns = end_ns > pauses->since_ns ? end_ns : pauses->since_ns;
    pauses->interrupted_ns = 0;
    pauses->line_count = 0;
    pauses->waiting = NULL;
    pauses->trains |= call->site & SITE_BACKWARD;
    if (is_work && !(call->site & SITE_BACKWARD) && (!(call_traits(call) & TRAIT_COPY) || !pauses->worker)) {
        pauses->worker = call->tid;
        pauses->site = call->site;
    }
}

void pauses_free(struct pauses *pauses) {
    map_free(&pauses->habits, free);
}
