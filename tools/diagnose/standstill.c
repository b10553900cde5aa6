/*
 * A job without GPU work may be stuck, at work on the CPU, or idle. Say it writes a checkpoint for 20 s and then waits
 * for a lock. The looks of that pause show bytes being written, and then the same line and no bytes, so the standstill
 * starts after the checkpoint. It is a hang if it is long for that line, the job is no server, and it lasted to the
 * end.
 */
#include "tools/diagnose/standstill.h"

#include "tools/frameworks/activity.h"
#include "tools/symbols/blocks.h"
#include "tools/trace/fate.h"

#include <signal.h>

enum {
    MAX_LOOKS = 64,
    BYTES_MOVED_IN_A_MS = 64, /* more than a log or a heartbeat */
    BYTES_GROWN_IN_A_MS = 1024,
    BUSY_SHARE = 5, /* a fifth of a core */
    TIMES_A_STEP = 5,
    STATUS_OF_A_TIMEOUT = 124,
    STATUS_OF_A_SIGNAL = 128,
};

static const int64_t shortest_hang = 4 * SECOND, certain_while_running = 10 * SECOND, long_enough = 60 * SECOND,
                     too_long_for_work = 1800 * SECOND;

/* The latest looks of the last pause, oldest first. */
struct looks {
    size_t count;
    const struct note *notes[MAX_LOOKS];
};

static struct looks find_looks(const struct pauses *pauses, const struct process *process) {
    struct looks looks = {0};
    const struct note *note;
    int64_t before_ns = 0;
    for (size_t at = 0; (note = catalog_next(&process->catalog, NOTE(standstill), &at));) {
        int64_t time_ns = process_time(process, note->ticks), ns = note_number(note, FIELD(standstill, ns), 0);
        if (time_ns <= pauses->since_ns || (pauses->interrupted_ns && time_ns > pauses->interrupted_ns) ||
            !window_has(process->window, time_ns))
            continue;
        looks.count = ns > before_ns ? looks.count : 0;
        before_ns = ns;
        if (looks.count == MAX_LOOKS)
            memmove((void *)looks.notes, (void *)(looks.notes + 1), --looks.count * sizeof(void *));
        looks.notes[looks.count++] = note;
    }
    return looks;
}

/* Once the work is over, the main thread only waits for the others, and one of those is what is stuck. */
static const struct task *choose_stuck(const struct look *look, uint32_t worker) {
    const struct task *chosen = look_worker(look, worker);
    for (size_t i = 0; chosen && look->is_python && !task_has_own_line(chosen) && i < look->count; i++)
        if (!look->tasks[i].is_child && task_has_own_line(&look->tasks[i]) && stack_is_exiting(chosen->stack))
            return &look->tasks[i];
    return chosen;
}

static bool stack_has_line(const struct stack *stack, const struct site *site) {
    while (stack && stack->frame != site)
        stack = stack->outer;
    return stack;
}

static bool is_in_function_of(const struct stack *stack, const struct task *task) {
    const struct site *site = stack_site(task->stack);
    while (site && stack &&
           (stack->frame->function_line != site->function_line || strcmp(stack->frame->file, site->file) != 0))
        stack = stack->outer;
    return site && stack;
}

/* Ctrl-C, a time limit of the wait itself, or whatever a signal's handler raises on top of it. */
static bool broke_the_wait(const struct uncaught *exception, const struct task *task) {
    if (!task || !task->stack)
        return false;
    for (const struct stack *stack = exception->stack; stack; stack = stack->outer)
        if (stack->outer && stack->outer->frame == task->stack->frame && !stack->frame->is_installed &&
            task->wait != TASK_RUNS)
            return true;
    return (task->wait == TASK_RUNS ? is_in_function_of(exception->stack, task)
                                    : stack_has_line(exception->stack, task->stack->site)) &&
           (strstr(exception->type, "KeyboardInterrupt") || strcasestr(exception->type, "timeout") ||
            strstr(exception->type, "Empty") || strcasestr(exception->message, "timed out"));
}

/* A job that is told to end may take seconds over it. This goes back to the wait, and tells when that ended. */
static int64_t drop_the_ending(struct looks *looks, struct look *look, const struct pauses *pauses,
                               const struct inquiry *inquiry) {
    const struct uncaught *exception = &inquiry->pass->result->exception;
    const struct process *process = inquiry->process;
    for (size_t count = looks->count; count && (exception->type || process->state == PROCESS_EXITED); count--) {
        look_read(look, process, looks->notes[count - 1]);
        const struct task *task = look_worker(look, pauses->worker);
        if (exception->type ? look->time_ns < exception->time_ns && broke_the_wait(exception, task)
                            : task && (!look->is_python || task_has_own_line(task))) {
            looks->count = count;
            return exception->type ? exception->time_ns : process->end_ns;
        }
    }
    return pauses->interrupted_ns ? pauses->interrupted_ns : process->end_ns;
}

static bool has_moved_data(const struct look *before, const struct look *after) {
    int64_t ms = (after->time_ns - before->time_ns) / MILLISECOND;
    return (after->moved_bytes - before->moved_bytes) / BYTES_MOVED_IN_A_MS > ms ||
           (after->resident_bytes - before->resident_bytes) / BYTES_GROWN_IN_A_MS > ms;
}

static bool was_busy(const struct look *before, const struct look *after, const struct task *task) {
    const struct task *earlier = look_find(before, task);
    int64_t ms = (after->time_ns - before->time_ns) / MILLISECOND;
    return earlier ? task->cpu_ms - earlier->cpu_ms > ms / BUSY_SHARE ||
                         (task->wait == TASK_RUNS && earlier->wait == TASK_RUNS)
                   : task->wait == TASK_RUNS;
}

/* A thread that runs is caught at any line of its loop, or in what that calls. */
static bool is_at_same_place(const struct standstill *standstill, const struct task *earlier) {
    const struct task *stuck = standstill->stuck;
    if (task_place(earlier) == task_place(stuck))
        return true;
    return stuck->wait == TASK_RUNS && (earlier->wait == TASK_RUNS || !standstill_is_busy(standstill, stuck)) &&
           (is_in_function_of(stuck->stack, earlier) || is_in_function_of(earlier->stack, stuck));
}

/* Goes back through the looks to the first one at this place, but not past a sign of life. */
static void find_start(struct standstill *standstill, const struct looks *looks, const struct pauses *pauses,
                       const struct process *process) {
    struct look *pair = allocate(2 * sizeof *pair);
    const struct look *after = &standstill->look;
    const struct task *stuck = standstill->stuck;
    int64_t start_ns = after->still_ns; /* within the pause */
    bool reaches_start = looks->count < MAX_LOOKS;
    for (size_t i = looks->count - 1; i-- > 0;) {
        struct look *before = &pair[i % 2];
        look_read(before, process, looks->notes[i]);
        for (size_t task = 0; after == &standstill->look && task < after->count; task++)
            standstill->is_busy[task] = was_busy(before, after, &after->tasks[task]);
        if (has_moved_data(before, after)) {
            standstill->is_at_work = after == &standstill->look;
            reaches_start = false;
            break;
        }
        const struct task *earlier = look_find(before, stuck);
        reaches_start = earlier && is_at_same_place(standstill, earlier);
        start_ns = reaches_start ? before->still_ns : start_ns;
        after = before;
    }
    /* The first look comes a little after the last work. */
    int64_t unseen_ns = after->time_ns - after->still_ns - pauses->since_ns;
    start_ns = !reaches_start ? start_ns : unseen_ns > 0 && unseen_ns < SECOND ? -unseen_ns : 0;
    standstill->ns = standstill->look.still_ns - start_ns;
    standstill->since_ns = standstill->look.time_ns - standstill->ns;
    free(pair);
}

/* A package's code, a comprehension, or a `for` of its own: not the one that gives the GPU its work. */
static bool will_end(const struct standstill *standstill, const struct stack *stack) {
    struct source_block loop = block_around(stack, BLOCK_LOOP);
    if (strstr(stack->frame->file, "-packages/"))
        return !stack_awaits_ranks(stack);
    return (stack->site->function && name_matches(stack->site->function, "<@(genexpr|*comp)>")) ||
           (loop.is_for && !block_holds(loop, standstill->last_launch));
}

/* Without Python's lines, only the thread that is stuck is taken for one that spins. */
static bool computes(const struct standstill *standstill) {
    const struct task *stuck = standstill->stuck;
    if (stack_is_compiling(stuck->stack) || (stack_is_saving(stuck->stack) && stuck->wait == TASK_FILE))
        return true;
    for (const struct task *task = standstill->look.tasks; task < standstill->look.tasks + standstill->look.count;
         task++) {
        bool is_in_python = task->stack && standstill->look.is_python;
        if (standstill_is_busy(standstill, task) &&
            (is_in_python ? will_end(standstill, task->stack)
                          : task != stuck && !standstill_is_busy(standstill, stuck)))
            return true;
    }
    return false;
}

static bool awaits_request(const struct look *look, const struct task *task) {
    if (task->is_child || stack_awaits_process(task->stack) || stack_awaits_ranks(task->stack) ||
        stack_is_loading_data(task->stack))
        return false;
    return task->wait == TASK_ACCEPT || task->wait == TASK_INPUT ||
           (task->wait == TASK_POLL && (!look->is_python || (task->stack && !task->stack->frame->is_installed))) ||
           (look->is_python && stack_is_awaiting_request(task->stack));
}

static bool has_event_loop(const struct stack *stack) {
    while (stack && !strstr(stack->frame->file, "/asyncio/") && !strstr(stack->frame->file, "/socketserver.py"))
        stack = stack->outer;
    return stack;
}

/* A job that trains may have a server beside it, for its metrics. Libraries have native threads that listen. */
static bool is_idle(const struct standstill *standstill, const struct pauses *pauses) {
    const struct look *look = &standstill->look;
    const struct task *stuck = standstill->stuck;
    bool is_reading = task_has_own_line(stuck) &&
                      (stuck->wait == TASK_SOCKET || (stuck->wait == TASK_POLL && !has_event_loop(stuck->stack)));
    if (stack_awaits_task(stuck->stack) || (awaits_request(look, stuck) && !(pauses->trains && is_reading)))
        return true;
    bool only_keeps_alive = stuck->stack && stuck->stack->frame->is_installed &&
                            (stuck->wait == TASK_SLEEP || !task_has_own_line(stuck)) && !stack_is_exiting(stuck->stack);
    if ((pauses->trains && !only_keeps_alive) || stack_is_loading_data(stuck->stack))
        return false;
    for (size_t i = 0; i < (look->is_python ? look->count : 1); i++)
        if (awaits_request(look, &look->tasks[i]) && !stack_runs_notebook(stuck->stack))
            return true;
    return false;
}

/* Python runs a signal's handler on top of the frame that waits. */
static bool crashed_in_handler(const struct note *crash, const struct task *stuck) {
    const char *field = note_next(crash, FIELD(crash, python), NULL);
    while (field && stuck->stack && stuck->wait != TASK_RUNS &&
           (field = note_next(crash, FIELD(crash, python), field))) {
        struct span file = span_of(field), line = span_cut(&file, '\t');
        span_cut(&file, '\t');
        if (span_number(line) == stuck->stack->frame->line && span_is(file, stuck->stack->frame->file))
            return true;
    }
    return false;
}

/* A watchdog kills, aborts or exits from a thread of its own, or from the handler of a signal. */
static bool was_cut_short(const struct standstill *standstill, const struct pauses *pauses,
                          const struct inquiry *inquiry) {
    const struct process *process = inquiry->process;
    const struct task *stuck = standstill->stuck;
    const struct uncaught *exception = &inquiry->pass->result->exception;
    const struct note *crash = inquiry_own_crash(inquiry), *exiting = catalog_last(&process->catalog, NOTE(exiting));
    int status = process->file.header.ending_code;
    if (process->state == PROCESS_REPLACED || process_was_survived(process))
        return false;
    if (crash)
        return note_number(crash, FIELD(crash, code), -1) == SI_USER ||
               (status == SIGABRT && (crash->tid != stuck->id || crashed_in_handler(crash, stuck) ||
                                      (stuck->wait != TASK_RUNS && stuck->wait != TASK_SLEEP)));
    if (process->state != PROCESS_EXITED)
        return true;
    if (exception->type)
        return broke_the_wait(exception, stuck);
    return status && (status > STATUS_OF_A_SIGNAL || status == STATUS_OF_A_TIMEOUT || pauses->interrupted_ns ||
                      (exiting ? exiting->tid != stuck->id && exiting->tid != process->pid
                               : !note_number(process->identity, FIELD(process, forked), 0)));
}

/* Before the first step anything may take long, so only a wait with no end in sight counts at once. */
static int64_t limit_for(const struct standstill *standstill, const struct pauses *pauses, const struct steps *steps) {
    enum task_wait wait = standstill->stuck->wait;
    bool is_anyone_busy = memchr(standstill->is_busy, true, sizeof standstill->is_busy);
    bool may_end = wait == TASK_SLEEP || wait == TASK_FILE || wait == TASK_UNKNOWN || wait == TASK_CHILD;
    bool has_run = steps->count || pauses->trains;
    int64_t least_ns = computes(standstill) || (!has_run && is_anyone_busy) ? too_long_for_work
                       : !has_run && may_end                                ? long_enough
                                                                            : shortest_hang;
    int64_t usual_ns =
        larger(habit_limit(standstill->habit), habit_limit((struct habit){0, pauses->unplaced.second_ns}));
    return larger(larger(least_ns, usual_ns),
                  time_clamp((__int128)steps->typical.figures[STEP_DURATION] * TIMES_A_STEP));
}

/* A loop on the CPU may yet end, and work that has always come through a queue may come again. */
static bool is_doubtful(const struct standstill *standstill) {
    return standstill->may_be_idle ||
           standstill->ns < (standstill_is_busy(standstill, standstill->stuck) ? long_enough : certain_while_running);
}

struct standstill *standstill_find(const struct pauses *pauses, const struct inquiry *inquiry) {
    const struct process *process = inquiry->process;
    struct standstill *standstill = allocate(sizeof *standstill);
    struct look *look = &standstill->look;
    struct looks looks = find_looks(pauses, process);
    int64_t end_ns = drop_the_ending(&looks, look, pauses, inquiry);
    if (looks.count)
        look_read(look, process, looks.notes[looks.count - 1]);
    if (!looks.count || !(standstill->stuck = choose_stuck(look, pauses->worker)))
        return standstill;
    standstill->last_launch = sites_stack(&process->catalog, pauses->site);
    find_start(standstill, &looks, pauses, process);
    /* Another look would have come by then. */
    int64_t after_ns = larger(end_ns - look->time_ns, 0), unseen_ns = look->still_ns / 4 + 3 * SECOND / 2;
    standstill->ns += after_ns < unseen_ns ? after_ns : unseen_ns;
    standstill->habit = habits_at(&pauses->habits, task_place(standstill->stuck));
    standstill->is_hang = !standstill->is_at_work && !is_idle(standstill, pauses) &&
                          standstill->ns >= limit_for(standstill, pauses, &inquiry->pass->result->steps) &&
                          was_cut_short(standstill, pauses, inquiry) && inquiry_did_work(inquiry) &&
                          window_has(process->window, end_ns) &&
                          !process_may_lack_between(process, CALLS_WORK, standstill->since_ns, end_ns);
    standstill->may_be_idle = !pauses->trains && standstill->habit.second_ns &&
                              !stack_is_loading_data(standstill->stuck->stack) &&
                              !standstill_is_busy(standstill, standstill->stuck);

    standstill->is_at_work |= !standstill->is_hang && computes(standstill);
    standstill->is_doubtful = process->state == PROCESS_RUNNING && is_doubtful(standstill);
    return standstill;
}
