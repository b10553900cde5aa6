/* What a standstill is told as: who waits where and for what. */
#include "tools/diagnose/shell.h"
#include "tools/diagnose/speed.h"
#include "tools/diagnose/standstill.h"
#include "tools/frameworks/activity.h"

#include <stdio.h>

enum {
    MAX_THREADS_LISTED = 16,
    MAX_CHILDREN_LISTED = 4,
};

static const char *const for_a_lock = "Find who holds the lock or should signal. Take locks in the same order "
                                      "everywhere, and release them on every path.",
                         *const for_a_peer = "Find out why the other end does not answer, and give the wait a timeout, "
                                             "so that the job fails or tries again.",
                         *const for_a_loop = "Find what should end that loop or sleep, and why it does not come. Give "
                                             "it a deadline.";

/* What Python's own modules wait for. The outermost match counts, since a queue is built on a condition. */
static const struct {
    const char *file, *functions, *doing, *advice;
} python_waits[] = {
    {"/queue.py", "get|put", "waiting on a queue",
     "The thread at the queue's other end has ended or is stuck: look for it above, and for its error in the output. "
     "Give the wait a timeout."},
    {"/threading.py", "join|_shutdown|_wait_for_tstate_lock", "waiting for another thread to end",
     "See above where that thread is. Tell it to stop first, or make it a daemon."},
    {"/concurrent/futures/_base.py", "*", "waiting for a task's result", "See above where the task is."},
    {"/threading.py", "wait|acquire", "waiting for an event or a condition",
     "The thread that should signal it has ended or is stuck: look for it above. Give the wait a timeout."},
};

struct wait_words {
    const char *doing, *advice;
};

static struct wait_words words_of_kernel(enum task_wait wait) {
    switch (wait) {
    case TASK_LOCK:
    case TASK_TIMED:
        return (struct wait_words){"waiting for a lock or a condition", for_a_lock};
    case TASK_SLEEP:
        return (struct wait_words){"sleeping", for_a_loop};
    case TASK_PIPE:
        return (struct wait_words){"waiting on a pipe", for_a_peer};
    case TASK_SOCKET:
    case TASK_ACCEPT:
        return (struct wait_words){"waiting on a socket", for_a_peer};
    case TASK_POLL:
        return (struct wait_words){"waiting on a pipe or a socket", for_a_peer};
    case TASK_FILE:
        return (struct wait_words){"waiting for a file", "See whether its disk or its file server still answers."};
    case TASK_INPUT:
        return (struct wait_words){"waiting for input", "Give it that input, or take the prompt out."};
    case TASK_CHILD:
        return (struct wait_words){"waiting for a child process", "See above what that process waits for."};
    case TASK_STOPPED:
        return (struct wait_words){"suspended", "Let it go on, with kill -CONT."};
    case TASK_ENDED:
        return (struct wait_words){"gone", "Look for its error in the output."};
    default:
        return (struct wait_words){"staying", "Find what that line waits for, and give the wait a timeout."};
    }
}

static struct wait_words words_of(const struct standstill *standstill, const struct task *task) {
    if (stack_awaits_ranks(task->stack))
        return (struct wait_words){"waiting for the other ranks", "Every rank must come to that line."};
    if (task->wait == TASK_RUNS)
        return standstill_is_busy(standstill, task) ? (struct wait_words){"spinning or computing", for_a_loop}
                                                    : (struct wait_words){"polling", for_a_loop};
    struct wait_words words = words_of_kernel(task->wait);
    for (const struct stack *at = task->stack; at && at->frame->is_installed && task->wait != TASK_STOPPED;
         at = at->outer) {
        size_t i = 0;
        while (i < COUNT_OF(python_waits) && !(strstr(at->frame->file, python_waits[i].file) && at->frame->function &&
                                               name_matches(at->frame->function, python_waits[i].functions)))
            i++;
        if (i < COUNT_OF(python_waits))
            words = (struct wait_words){python_waits[i].doing, python_waits[i].advice};
    }
    return words;
}

/* Without a line of the user's, the function that the thread was started with says what it is for. */
static const struct site *purpose_of(const struct stack *stack) {
    const struct site *outermost = NULL;
    for (const struct stack *at = stack && stack->site->is_installed ? stack->outer : NULL; at; at = at->outer)
        outermost = at->frame->function && !strstr(at->frame->file, "/threading.py") ? at->frame : outermost;
    return outermost;
}

/* "waiting on a queue at train.py:12, in get at queue.py:171". */
static void add_position(struct text *text, const struct standstill *standstill, const struct task *task) {
    text_format(text, "%s%s", words_of(standstill, task).doing, at_site(stack_site(task->stack)).text);
    const struct site *inner = task->stack ? task->stack->frame : NULL;
    if (inner && inner != task->stack->site && standstill->look.is_python)
        text_format(text, ", in %s%s", or_unknown(inner->function), at_site(inner).text);
    if (standstill->look.is_python && purpose_of(task->stack))
        text_format(text, ", under %s", purpose_of(task->stack)->function);
    if (task->library.length && !span_starts(task->library, "libc.") && !span_starts(task->library, "libc-") &&
        !span_starts(task->library, "libpthread"))
        text_format(text, ", inside %.*s", (int)(task->library.length & 0xff), task->library.text);
}

static bool is_stuck_child(const struct task *task) {
    return task->is_child && !stack_awaits_task(task->stack);
}

static bool is_listed(const struct standstill *standstill, const struct task *task) {
    return !task->is_child && (standstill->look.is_python || task == standstill->stuck || task_has_own_line(task));
}

void standstill_list_threads(const struct standstill *standstill, struct finding *finding) {
    const struct look *look = &standstill->look;
    size_t count = 0, listed = 0;
    for (size_t i = 0; i < look->count; i++)
        count += is_listed(standstill, &look->tasks[i]);
    if (count < 2)
        return;
    finding_evidence(finding, "The threads of process %u:", finding->process->pid);
    /* Those in the user's own code come first. */
    for (size_t i = 0; i < 2 * look->count; i++) {
        const struct task *task = &look->tasks[i % look->count];
        if (!is_listed(standstill, task) || task_has_own_line(task) != (i < look->count) ||
            ++listed > MAX_THREADS_LISTED)
            continue;
        struct text text = {0};
        add_position(&text, standstill, task);
        finding_evidence(finding, "  %u%s: %s", task->id, task->id == finding->process->pid ? " (main)" : "",
                         text_string(&text));
        text_free(&text);
    }
    if (count > MAX_THREADS_LISTED)
        finding_evidence(finding, "  and %zu more", count - MAX_THREADS_LISTED);
}

/* Returns the one that says most: a forked one before another program, and one with a line before one without. */
static const struct task *list_children(const struct standstill *standstill, struct finding *finding) {
    const struct task *chosen = NULL;
    size_t listed = 0;
    for (size_t i = 0; i < 2 * standstill->look.count; i++) {
        const struct task *task = &standstill->look.tasks[i % standstill->look.count];
        if (!is_stuck_child(task) || task->is_forked != (i < standstill->look.count) ||
            (!task->is_forked && (task->wait == TASK_INPUT || (chosen && chosen->is_forked))) ||
            ++listed > MAX_CHILDREN_LISTED)
            continue;
        struct text text = {0};
        add_position(&text, standstill, task);
        finding_evidence(finding, "Its %s %u (%.*s) was %s.", task->is_forked ? "forked worker" : "child", task->id,
                         (int)(task->name.length & 0xff), task->name.text, text_string(&text));
        text_free(&text);
        chosen = !chosen || (!chosen->stack && task->stack) ? task : chosen;
    }
    return chosen;
}

static bool has_forked_child(const struct look *look) {
    for (size_t i = 0; i < look->count; i++)
        if (look->tasks[i].is_forked && is_stuck_child(&look->tasks[i]))
            return true;
    return false;
}

static bool awaits_children(const struct standstill *standstill) {
    const struct task *stuck = standstill->stuck;
    return stack_awaits_workers(stuck->stack) || stack_awaits_process(stuck->stack) || stuck->wait == TASK_CHILD ||
           ((stuck->wait == TASK_PIPE || stack_awaits_future(stuck->stack)) && has_forked_child(&standstill->look));
}

static void advise(const struct standstill *standstill, const struct task *child, struct inquiry *inquiry,
                   struct finding *finding) {
    const struct stack *stack = standstill->stuck->stack;
    bool may_have_inherited = !child || (child->is_forked && (child->wait == TASK_LOCK || child->wait == TASK_TIMED ||
                                                              child->wait == TASK_RUNS || child->wait == TASK_UNKNOWN));
    const char *for_loader = stack_awaits_workers(stack) ? inquiry_advice(inquiry, stack, ADVICE_FREE_WORKERS) : NULL;
    if (child && child->is_forked && may_have_inherited)
        finding_evidence(finding, "A fork copies its parent's locks and pools of threads, but not the threads that "
                                  "would release or serve them.");
    if (child && !may_have_inherited)
        finding_advice(finding, "Start with that process%s. %s", at_site(stack_site(child->stack)).text,
                       words_of(standstill, child).advice);
    if (for_loader)
        finding_advice(finding, "%s%s", may_have_inherited ? "" : "If it shares that with its parent: ", for_loader);
    else if (child && may_have_inherited)
        finding_advice(finding, standstill->look.is_python
                                    ? "Start the workers afresh, with multiprocessing.get_context(\"spawn\"), or fork "
                                      "before any thread starts."
                                    : "Fork before any thread starts, or let the child call exec at once.");
    else if (!child)
        finding_advice(finding, "%s", words_of(standstill, standstill->stuck).advice);
}

/* Where the user has just one other thread, a wait within the process is most likely for that. */
static const struct task *find_partner(const struct standstill *standstill) {
    const struct task *stuck = standstill->stuck, *partner = NULL;
    size_t count = 0;
    for (const struct task *task = standstill->look.tasks; task < standstill->look.tasks + standstill->look.count;
         task++) {
        if (task != stuck && !task->is_child && task_has_own_line(task)) {
            partner = task;
            count++;
        }
    }
    return count == 1 && (stuck->wait == TASK_LOCK || stuck->wait == TASK_TIMED) ? partner : NULL;
}

static void set_title(const struct standstill *standstill, const struct task *child, const struct process *process,
                      struct finding *finding) {
    const struct task *stuck = standstill->stuck;
    bool is_running = process->state == PROCESS_RUNNING && !process->is_suspended;
    const char *doing = stack_awaits_workers(stuck->stack) ? "waiting for a batch from its loader's workers"
                        : child && child->is_forked        ? "waiting for a forked worker"
                        : child                            ? "waiting for another process"
                                                           : words_of(standstill, stuck).doing;
    const struct task *partner = child || stack_awaits_ranks(stuck->stack) ? NULL : find_partner(standstill);
    char who[32] = "The program";
    if (process->rank != NO_RANK)
        snprintf(who, sizeof who, "Rank %d", process->rank);
    finding_title(finding, "%s %s: for %s it %s %s%s.", who,
                  standstill->is_doubtful   ? "may be hanging"
                  : standstill->may_be_idle ? "either hung or had no requests"
                  : is_running              ? "likely hangs"
                                            : "likely hung",
                  unit_duration(standstill->ns).text, is_running ? "has been" : "was", doing,
                  at_site(stack_site(stuck->stack)).text);
    if (child && task_has_own_line(child))
        finding_title(finding, "%s A forked worker %s stuck%s.", finding->title, is_running ? "is" : "was",
                      at_site(child->stack->site).text);
    else if (partner)
        finding_title(finding, "%s Another thread %s %s%s.", finding->title, is_running ? "is" : "was",
                      words_of(standstill, partner).doing, at_site(partner->stack->site).text);
}

static void add_history(const struct standstill *standstill, struct inquiry *inquiry, struct finding *finding) {
    const struct process *process = inquiry->process;
    const struct uncaught *exception = &inquiry->pass->result->exception;
    uint64_t steps = inquiry->pass->result->steps.count;
    if (steps)
        finding_evidence(finding, "It stopped at %.1f s, after %s step%s, and gave the GPU no more work.",
                         (double)standstill->since_ns / 1e9, unit_count((int64_t)steps).text, plural(steps));
    else
        finding_evidence(finding, "It stopped at %.1f s, and gave the GPU no more work.",
                         (double)standstill->since_ns / 1e9);
    if (standstill->habit.longest_ns)
        finding_evidence(finding, "Earlier pauses there took at most %s.",
                         unit_duration(standstill->habit.longest_ns).text);
    if (standstill->may_be_idle)
        finding_evidence(
            finding,
            "It does not train, and got its earlier work after waiting there. If it is a server, nothing is wrong.");
    if (!task_has_own_line(standstill->stuck) && standstill->last_launch)
        finding_evidence(finding, "Its last GPU work was%s.", at_site(standstill->last_launch->site).text);
    if (exception->type)
        finding_evidence(
            finding, "%s %s%s.",
            exception->time_ns > standstill->look.time_ns ? "The wait ended with" : "Before that it had failed with",
            inquiry_hold(inquiry, exception_headline(exception)), at_site(stack_site(exception->stack)).text);
    else if (process->state == PROCESS_SIGNALLED)
        finding_evidence(finding, "Then %s ended it.", unit_signal(process->file.header.ending_code).text);
}

void standstill_describe(const struct standstill *standstill, struct inquiry *inquiry, struct finding *finding) {
    const struct task *stuck = standstill->stuck;
    finding->time_ns = standstill->since_ns;
    finding->site = stack_site(stuck->stack);
    const struct task *child = awaits_children(standstill) ? list_children(standstill, finding) : NULL;
    set_title(standstill, child, inquiry->process, finding);
    add_history(standstill, inquiry, finding);
    if (stuck->stack && stuck->stack->frame != finding->site && standstill->look.is_python)
        finding_evidence(finding, "Python was in %s%s.", or_unknown(stuck->stack->frame->function),
                         at_site(stuck->stack->frame).text);
    standstill_list_threads(standstill, finding);
    advise(standstill, child, inquiry, finding);
    if (inquiry->process->state == PROCESS_RUNNING && !standstill->look.is_python) {
        finding_advice(finding, "For the whole stack of each thread:");
        finding_command(finding, "gdb -p %u -batch -ex 'thread apply all bt'", inquiry->process->pid);
    }
}
