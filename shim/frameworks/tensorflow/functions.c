#include "shim/frameworks/tensorflow/functions.h"

#include "common/block.h"
#include "shim/base/hash.h"
#include "shim/base/map.h"
#include "shim/bind/slots.h"
#include "shim/process/trace.h"
#include "shim/stacks/site.h"
#include "shim/stacks/variants.h"
#include "shim/store/file.h"

#include <errno.h>

enum {
    MOST_RUNNING = 16,
    MOST_HISTORIES = 1024,
    SMALLEST_STEP = 10, /* one part in so many of the largest lately */
    FORGETTING = 16,
    FIRST_REPORT_NS = 250000000,
};

static const char prefix[] = "__inference_";

/* All are of TensorFlow's public C interface. */
static void *real_execute;
static struct api {
    const char *(*name_of)(const void *operation, void *status);
    void *(*context_of)(const void *operation, void *status);
    void *(*new_executor_handle)(void *context);
    bool (*is_async)(void *handle);
    void (*delete_handle)(void *handle);
} api;
static bool has_api;

/* One for each name, in the order of their first calls. A site would not do: the first call has another stack. */
static struct history {
    uint64_t calls;
    uint64_t work; /* in its last run, if `is_measured` */
    bool is_measured, repeats_itself;
} histories[MOST_HISTORIES];

static struct run {
    uint64_t since_ticks; /* 0 while the place is free */
    uint64_t work;
    struct running_function function;
    struct history *history; /* NULL if it began beside another, which got some of its work */
} runs[MOST_RUNNING];

/* Threads may race here, which only moves a step or a note. */
static struct map histories_by_model;
static const struct history *largest, *previous;
static uint64_t history_count, most_work, all_work;
static struct {
    uint64_t since_ticks, runs, ns, told_ns, all_work;
} on_cpu;

MAY_RACE static struct run *oldest_run(void) {
    struct run *oldest = NULL;
    uint64_t oldest_ticks = UINT64_MAX - 1;
    for (struct run *run = runs; run < runs + MOST_RUNNING; run++) {
        uint64_t ticks = LOAD(run->since_ticks) - 1;
        if (ticks < oldest_ticks) {
            oldest_ticks = ticks;
            oldest = run;
        }
    }
    return oldest;
}

MAY_RACE struct running_function functions_running(void) {
    const struct run *run = oldest_run();
    return run ? run->function : (struct running_function){0};
}

MAY_RACE void functions_count_work(bool is_of_function) {
    struct run *run = is_of_function ? oldest_run() : NULL;
    all_work++;
    if (run)
        run->work++;
}

/* The name of a function's operation is the prefix, its name in Python, and a number for each time it is traced. */
static uint32_t model_of(const char *name) {
    struct span own = span_of(name + sizeof prefix - 1);
    const char *number = memrchr(own.text, '_', own.length);
    own.length = number ? (size_t)(number - own.text) : own.length;
    return layer_number(0, (struct span){"", 0}, own, 0);
}

MAY_RACE static struct history *history_of(uint32_t model) {
    struct history *history = (struct history *)map_get(&histories_by_model, model);
    if (!history) {
        history = &histories[history_count++ % MOST_HISTORIES];
        *history = (struct history){0};
        map_remember(&histories_by_model, model, (uintptr_t)history);
    }
    return history;
}

/*
 * A loop may call several functions for each batch: gradients, update, metric, gradients, and so on. One with little or
 * no work, as the metric, is left out. One that first came later than the one before it, as the update, goes on with
 * that one's step, unless it has ever come twice in a row, as a batch of validation does.
 */
MAY_RACE static bool begins_step(struct history *history) {
    if (history->is_measured && (!history->work || history->work * SMALLEST_STEP < most_work))
        return false;
    const struct history *before = previous;
    bool goes_on = before && before < history && (history->calls ? !history->repeats_itself : before->calls == 1);
    history->repeats_itself |= before == history;
    history->calls++;
    previous = history;
    return !goes_on;
}

/* The marks count once a function is called again, so a few calls beside an eager loop do not hide its steps. */
MAY_RACE static void mark_step(struct thread *thread, const struct history *history) {
    static bool told;
    if (history->calls > 1 && !LOAD(told) && !EXCHANGE(told, true)) {
        struct note note = note_begin(NOTE(steps));
        note_text(&note, FIELD(steps, framework), "TensorFlow");
        trace_standing_note(&note);
    }
    if (thread_make_room(thread, sizeof STEP_RANGE))
        lane_event(thread->lane, EVENT_MARK, NULL, 0, span_of(STEP_RANGE));
}

/* Such a call returns before its work starts, so no work can be told to be its own. */
static bool is_only_queued(const void *operation, void *status) {
    void *handle = api.new_executor_handle(api.context_of(operation, status));
    bool is_async = api.is_async(handle);
    api.delete_handle(handle);
    return is_async;
}

MAY_RACE static struct run *begin(const char *name, bool is_queued) {
    struct thread *thread = thread_current;
    if (!thread || thread->busy || !thread->lane || thread->lane->depth || !trace_is_ours())
        return NULL;
    thread->busy = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    struct running_function function = {site_of_waiting_caller(thread), model_of(name)};
    struct history *history =
        oldest_run() || trace_header->paused || !function.model ? NULL : history_of(function.model);
    if (history && begins_step(history))
        mark_step(thread, history);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread->busy = false;
    for (struct run *run = runs; !is_queued && run < runs + MOST_RUNNING; run++) {
        if (!__atomic_compare_exchange_n(&run->since_ticks, &(uint64_t){0}, UINT64_MAX, false, __ATOMIC_ACQ_REL,
                                         __ATOMIC_ACQUIRE))
            continue;
        run->work = 0;
        run->function = function;
        run->history = history;
        STORE(run->since_ticks, clock_ticks());
        return run;
    }
    return NULL;
}

/* It is told each time that it has grown by a quarter. */
MAY_RACE static void add_run_on_cpu(const struct run *run, uint64_t ns) {
    on_cpu.since_ticks = on_cpu.runs++ ? on_cpu.since_ticks : run->since_ticks;
    on_cpu.ns += ns;
    if (on_cpu.ns < FIRST_REPORT_NS || on_cpu.ns < on_cpu.told_ns + on_cpu.told_ns / 4)
        return;
    on_cpu.told_ns = on_cpu.ns;
    struct note note = note_begin(NOTE(on_cpu));
    note_number(&note, FIELD(on_cpu, site), variant_site(run->function.site, run->function.model, PHASE_NONE));
    note_number(&note, FIELD(on_cpu, since_ticks), (int64_t)on_cpu.since_ticks);
    note_number(&note, FIELD(on_cpu, runs), (int64_t)on_cpu.runs);
    note_number(&note, FIELD(on_cpu, ns), (int64_t)on_cpu.ns);
    trace_note(&note);
}

/* A run that tries algorithms launches a hundred times as much as the next, so the less of the last two counts. */
MAY_RACE static void measure(struct history *history, uint64_t work) {
    uint64_t steady = work < history->work ? work : history->work;
    history->work = work;
    history->is_measured = true;
    if (steady > most_work || (steady && history == largest)) {
        most_work = steady;
        largest = history;
    } else if (work) {
        most_work -= most_work / FORGETTING;
    }
}

MAY_RACE static void end(struct run *run, uint64_t ns) {
    if (run == oldest_run() && trace_is_ours() && !trace_header->paused) {
        if (run->history)
            measure(run->history, run->work);
        /* A function may only prepare batches, for eager code or for another framework. */
        if (run->work || (all_work - on_cpu.all_work) * SMALLEST_STEP > most_work)
            on_cpu.runs = on_cpu.ns = on_cpu.told_ns = 0;
        on_cpu.all_work = all_work;
        if (!run->work)
            add_run_on_cpu(run, ns);
    }
    STORE(run->since_ticks, 0);
}

/* Each trace of a function is optimised and compiled when it first runs. */
static bool is_first_run(const char *name) {
    static struct map known;
    uint64_t key = checksum(name, strlen(name)) | 1;
    bool is_first = !map_get(&known, key);
    if (is_first)
        map_remember(&known, key, true);
    return is_first;
}

static void on_execute(void *operation, void *results, int *count, void *status) {
    int saved_errno = errno;
    const char *name = LOAD(has_api) ? api.name_of(operation, status) : NULL;
    bool is_function = name && strncmp(name, prefix, sizeof prefix - 1) == 0;
    struct run *run = is_function ? begin(name, is_only_queued(operation, status)) : NULL;
    uint64_t since_ns = run ? clock_monotonic_ns() : 0;
    bool compiles = run && is_first_run(name);
    errno = saved_errno;
    if (compiles)
        STORE(latest_caller.awaits_compiler, true);
    ((__typeof__(on_execute) *)real_execute)(operation, results, count, status);
    if (compiles)
        STORE(latest_caller.awaits_compiler, false);
    saved_errno = errno;
    if (run)
        end(run, clock_monotonic_ns() - since_ns);
    errno = saved_errno;
}

static bool find_api(const struct module *module) {
    static const char names[][32] = {"TFE_OpGetName", "TFE_OpGetContext", "TFE_ContextGetExecutorForThread",
                                     "TFE_ExecutorIsAsync", "TFE_DeleteExecutor"};
    void *found[COUNT_OF(names)];
    _Static_assert(sizeof found == sizeof api, "one name for each member");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!(found[i] = dynamic_address(&module->dynamic, span_of(names[i]))))
            return false;
    memcpy(&api, found, sizeof found);
    return true;
}

void functions_hook(struct module *module) {
    if (!LOAD(has_api))
        STORE(has_api, find_api(module));
    slots_redirect(module, "TFE_Execute", on_execute, &real_execute);
}

void functions_after_fork(void) {
    memset(runs, 0, sizeof runs);
    memset(&on_cpu, 0, sizeof on_cpu);
    map_clear(&histories_by_model);
    largest = previous = NULL;
    history_count = most_work = all_work = 0;
}
