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
    SMALLEST_STEP = 10, /* one part in so many of the largest lately */
    FORGETTING = 16,
    FIRST_REPORT_NS = 250000000,
};

static const char prefix[] = "__inference_";

/* Both are of TensorFlow's public C interface. */
static void *real_execute;
static const char *(*name_of)(const void *operation, void *status);

static struct run {
    uint64_t since_ticks; /* 0 while the place is free */
    uint64_t work;
    struct running_function function;
} runs[MOST_RUNNING];

/* Threads may race here, which only moves a step or a note. */
static struct map work_by_function; /* in its last run, plus 1 */
static uint64_t most_work;
static struct {
    uint64_t since_ticks, runs, ns, told_ns;
} on_cpu;

MAY_RACE struct running_function functions_running(bool is_work) {
    struct run *oldest = NULL;
    uint64_t oldest_ticks = UINT64_MAX;
    for (struct run *run = runs; run < runs + MOST_RUNNING; run++)
        if (LOAD(run->since_ticks) - 1 < oldest_ticks) {
            oldest_ticks = LOAD(run->since_ticks) - 1;
            oldest = run;
        }
    if (oldest && is_work)
        oldest->work++;
    return oldest ? oldest->function : (struct running_function){0};
}

/* The name of a function's operation is the prefix, its name in Python, and a number for each time it is traced. */
static uint32_t model_of(const char *name) {
    struct span own = span_of(name + sizeof prefix - 1);
    const char *number = memrchr(own.text, '_', own.length);
    own.length = number ? (size_t)(number - own.text) : own.length;
    return layer_number(0, (struct span){"", 0}, own, 0);
}

static uint64_t key_of(struct running_function function) {
    return (uint64_t)function.model << 32 | function.site;
}

/* A function that updates a metric, or gives the GPU nothing to do, is no step of its own. */
MAY_RACE static void mark_step(struct thread *thread, struct running_function function) {
    static bool told;
    uint64_t known = map_get(&work_by_function, key_of(function));
    if (trace_header->paused || known == 1 || (known && (known - 1) * SMALLEST_STEP < most_work))
        return;
    if (!LOAD(told) && !EXCHANGE(told, true)) {
        struct note note = note_begin(NOTE(steps));
        note_text(&note, FIELD(steps, framework), "TensorFlow");
        trace_standing_note(&note);
    }
    if (thread_make_room(thread, sizeof STEP_RANGE))
        lane_event(thread->lane, EVENT_MARK, NULL, 0, span_of(STEP_RANGE));
}

MAY_RACE static struct run *begin(const char *name) {
    struct thread *thread = thread_current;
    if (!thread || thread->busy || !thread->lane || thread->lane->depth || !trace_is_ours())
        return NULL;
    thread->busy = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    struct running_function function = {site_of_waiting_caller(thread), model_of(name)};
    if (!functions_running(false).model)
        mark_step(thread, function);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread->busy = false;
    for (struct run *run = runs; run < runs + MOST_RUNNING; run++) {
        if (!__atomic_compare_exchange_n(&run->since_ticks, &(uint64_t){0}, UINT64_MAX, false, __ATOMIC_ACQ_REL,
                                         __ATOMIC_ACQUIRE))
            continue;
        run->work = 0;
        run->function = function;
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

MAY_RACE static void end(struct run *run, uint64_t ns) {
    bool is_oldest = key_of(functions_running(false)) == key_of(run->function);
    if (is_oldest && trace_is_ours() && !trace_header->paused) {
        if (map_get(&work_by_function, key_of(run->function)) != run->work + 1)
            map_remember(&work_by_function, key_of(run->function), run->work + 1);
        most_work = run->work > most_work ? run->work : most_work - most_work / FORGETTING;
        if (run->work)
            on_cpu.runs = on_cpu.ns = on_cpu.told_ns = 0;
        else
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
    const char *(*get_name)(const void *, void *) = LOAD(name_of);
    const char *name = get_name ? get_name(operation, status) : NULL;
    int saved_errno = errno;
    struct run *run = name && strncmp(name, prefix, sizeof prefix - 1) == 0 ? begin(name) : NULL;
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

void functions_hook(struct module *module) {
    if (!LOAD(name_of))
        STORE(name_of, dynamic_address(&module->dynamic, span_of("TFE_OpGetName")));
    slots_redirect(module, "TFE_Execute", on_execute, &real_execute);
}

void functions_after_fork(void) {
    memset(runs, 0, sizeof runs);
    memset(&on_cpu, 0, sizeof on_cpu);
    map_clear(&work_by_function);
}
