#include "shim/frameworks/tensorflow/functions.h"

#include "common/block.h"
#include "shim/base/hash.h"
#include "shim/base/map.h"
#include "shim/bind/slots.h"
#include "shim/frameworks/compiled.h"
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
    MOST_INPUTS = 16, /* whose shapes are read. The caller's come before those that a function has captured */
    MOST_RANK = 8,
    TYPE_RESOURCE = 20,
    TYPE_VARIANT = 21,
};

static const char prefix[] = "__inference_";

/* All are of TensorFlow's public C interface. */
typedef void execution(void *operation, void *results, int *count, void *status);
static void *real_execute;
static struct api {
    const char *(*name_of)(const void *operation, void *status);
    void *(*context_of)(const void *operation, void *status);
    void *(*new_executor_handle)(void *context);
    bool (*is_async)(void *handle);
    void (*delete_handle)(void *handle);
    int (*input_count)(const void *operation, void *status);
    void *(*input_at)(const void *operation, int index, void *status);
    int (*type_of)(void *tensor);
    int (*rank_of)(void *tensor, void *status);
    int64_t (*dimension_of)(void *tensor, int index, void *status);
} api;
static bool has_api;

/* One for each name, in the order of their first calls. A site would not do: the first call has another stack. */
static struct history {
    uint64_t calls;
    uint64_t work; /* in its last run, if `is_measured` */
    bool is_measured, repeats_itself;
    bool compiles_for_shapes; /* as XLA does: it loaded code when it last met new ones */
} histories[MOST_HISTORIES];

static struct run {
    uint64_t since_ticks; /* 0 while the place is free */
    uint64_t work;
    bool has_loaded_code;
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

MAY_RACE void functions_note_loaded_code(void) {
    struct run *run = oldest_run();
    if (run)
        run->has_loaded_code = true;
}

/* The name of a function's operation is the prefix, its name in Python, and a number for each time it is traced. */
static uint32_t model_of(const char *name, uint32_t site) {
    struct span own = span_of(name + sizeof prefix - 1);
    const char *number = memrchr(own.text, '_', own.length);
    own.length = number ? (size_t)(number - own.text) : own.length;
    return compiled_function(own, site);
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
    if (!thread || thread->busy || !thread->lane || thread->lane->depth || !trace_is_live())
        return NULL;
    thread->busy = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    struct running_function function = {.site = site_of_waiting_caller(thread)};
    function.model = model_of(name, function.site);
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
        run->has_loaded_code = false;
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
    if (run == oldest_run() && trace_is_live() && !trace_header->paused) {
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

/* Of one trace of a function, with these shapes or with any. */
static bool is_first_run(const char *name, const struct shapes *shapes) {
    static struct map known;
    uint64_t key = hash_mix(checksum(name, strlen(name)),
                            shapes ? checksum(shapes->words, shapes->count * sizeof *shapes->words) + 1 : 0) |
                   1;
    bool is_first = !map_get(&known, key);
    if (is_first)
        map_remember(&known, key, true);
    return is_first;
}

/* Before the call, which clears its inputs. Python has just read these shapes itself, so none has to be waited for. */
static void read_shapes(const void *operation, void *status, struct shapes *shapes) {
    for (int i = 0, count = api.input_count(operation, status); i < count && i < MOST_INPUTS; i++) {
        void *tensor = api.input_at(operation, i, status);
        int type = tensor ? api.type_of(tensor) : TYPE_RESOURCE;
        int rank = type == TYPE_RESOURCE || type == TYPE_VARIANT ? -1 : api.rank_of(tensor, status);
        int64_t dimensions[MOST_RANK];
        if (rank < 0 || rank > MOST_RANK)
            continue;
        for (int j = 0; j < rank; j++)
            dimensions[j] = api.dimension_of(tensor, j, status);
        shapes_add(shapes, dimensions, (size_t)rank);
    }
}

/* Each trace of a function is optimised when it first runs. XLA also compiles it for each shape. */
MAY_RACE static void run_function(struct run *run, const char *name, void *operation, void *results, int *count,
                                  void *status) {
    int saved_errno = errno;
    int64_t words[MOST_INPUTS * (1 + MOST_RANK) + 1];
    struct shapes shapes = {words, 0, COUNT_OF(words)};
    read_shapes(operation, status, &shapes);
    bool has_new_shapes = is_first_run(name, &shapes), is_new = has_new_shapes && is_first_run(name, NULL);
    bool compiles = is_new || (has_new_shapes && run->history && run->history->compiles_for_shapes);
    if (compiles)
        STORE(latest_caller.awaits_compiler, true);
    uint64_t since_ns = clock_monotonic_ns();
    errno = saved_errno;
    ((execution *)real_execute)(operation, results, count, status);
    saved_errno = errno;
    uint64_t ns = clock_monotonic_ns() - since_ns;
    if (compiles)
        STORE(latest_caller.awaits_compiler, false);
    if (has_new_shapes && run->history)
        run->history->compiles_for_shapes = run->has_loaded_code;
    if ((is_new || run->has_loaded_code) && trace_is_live() && !trace_header->paused)
        compiled_note(variant_site(run->function.site, run->function.model, PHASE_NONE), ns, &shapes);
    end(run, ns);
    errno = saved_errno;
}

static void on_execute(void *operation, void *results, int *count, void *status) {
    int saved_errno = errno;
    const char *name = LOAD(has_api) ? api.name_of(operation, status) : NULL;
    bool is_function = name && strncmp(name, prefix, sizeof prefix - 1) == 0;
    struct run *run = is_function ? begin(name, is_only_queued(operation, status)) : NULL;
    errno = saved_errno;
    if (run)
        run_function(run, name, operation, results, count, status);
    else
        ((execution *)real_execute)(operation, results, count, status);
}

static bool find_api(const struct module *module) {
    static const char names[][32] = {
        "TFE_OpGetName",       "TFE_OpGetContext",         "TFE_ContextGetExecutorForThread",
        "TFE_ExecutorIsAsync", "TFE_DeleteExecutor",       "TFE_OpGetFlatInputCount",
        "TFE_OpGetFlatInput",  "TFE_TensorHandleDataType", "TFE_TensorHandleNumDims",
        "TFE_TensorHandleDim"};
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
