/* handle-leak: handles pile up for as long as the program works. A pool that is filled at the start is no leak. */
#include "tools/diagnose/rule.h"
#include "tools/libraries/module.h"

enum {
    FOR_EACH_THREAD = 4
};

struct growth {
    uint64_t peak, work_at_peak;
    uint64_t created, live;
};

struct state {
    const struct allowance **allowances;
    struct growth *growths; /* by function->index */
};

static void begin(void *context, struct inquiry *inquiry) {
    struct state *state = context;
    const struct catalog *catalog = &inquiry->process->catalog;
    state->allowances = allocate(catalog->functions.count * sizeof(struct allowance *));
    for (size_t i = 0; i < catalog->functions.count; i++)
        state->allowances[i] = allowance_of(catalog->functions.items[i]);
    state->growths = allocate(catalog->functions.count * sizeof *state->growths);
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    unsigned index = call->function->index;
    if (!state->allowances[index] || call->depth || call->failed)
        return;
    uint64_t live = inquiry->pass->model->objects.makers[index].live + 1;
    if (live > state->growths[index].peak)
        state->growths[index] = (struct growth){.peak = live, .work_at_peak = inquiry->work};
}

/* By the table and the counters, for the whole run. */
static uint64_t *count_successes(const struct process *process) {
    uint64_t *counts = allocate(process->catalog.functions.count * sizeof *counts);
    for (size_t i = 0; i < process->catalog.functions.count; i++)
        if (process->catalog.functions.items[i]->counter >= 0)
            counts[i] = process->lanes.counters[process->catalog.functions.items[i]->counter].calls;
    for (size_t i = 0; i < process->kinds.all.count; i++) {
        const struct kind *kind = process->kinds.all.items[i];
        uint64_t calls = kind->row->calls[0] + kind->row->calls[1];
        if (kind->function && kind->row->header.sort == ROW_CALL)
            counts[kind->function->index] += calls;
        else if (kind->function && kind->row->header.sort == ROW_FAILURE)
            counts[kind->function->index] -= calls;
    }
    return counts;
}

static struct span subject_type(const struct function *function) {
    return parameter_base_type(&function->signature->parameters[function->signature->subject]);
}

static bool is_among_latest(const struct process *process, const struct function *function) {
    for (size_t i = 0; i < process->lanes.all.count; i++) {
        const struct latest_calls *latest = &process->lanes.all.items[i].latest;
        for (size_t j = 0; j < latest->all.count; j++)
            if (catalog_function(&process->catalog, latest->all.items[j].head.function) == function)
                return true;
    }
    return false;
}

/* Where the events lack creations or destructions, the totals do not. A short creation has no time, but may be recent.
 */
static void take_totals(struct growth *growth, const struct inquiry *inquiry, const struct function *maker,
                        const uint64_t *successes) {
    const struct catalog *catalog = &inquiry->process->catalog;
    uint64_t made = 0, destroyed = 0;
    for (size_t i = 0; i < catalog->functions.count; i++) {
        const struct function *function = catalog->functions.items[i];
        if ((function->role == ROLE_CREATE || function->role == ROLE_DESTROY) &&
            span_equals(subject_type(function), subject_type(maker)))
            *(function->role == ROLE_CREATE ? &made : &destroyed) += successes[i];
    }
    growth->created = successes[maker->index];
    growth->live = made < destroyed ? 0 : made - destroyed < growth->created ? made - destroyed : growth->created;
    if (growth->peak && growth->live > 2 * growth->peak && is_among_latest(inquiry->process, maker)) {
        growth->peak = growth->live;
        growth->work_at_peak = inquiry->work;
    }
}

static bool leaks(const struct state *state, const struct inquiry *inquiry, size_t index) {
    const struct growth *growth = &state->growths[index];
    return growth->peak && growth->live > state->allowances[index]->alive && growth->live >= growth->peak / 2 &&
           growth->live > FOR_EACH_THREAD * inquiry->process->lanes.all.count &&
           growth->work_at_peak >= inquiry->work / 2;
}

static bool may_lack_destructions(const struct process *process, size_t index) {
    const struct signature *maker = process->catalog.functions.items[index]->signature;
    return process_may_lack_for(process, CALLS_DESTRUCTIONS, &maker->parameters[maker->subject], INT64_MIN, INT64_MAX);
}

static void report(const struct state *state, struct inquiry *inquiry, size_t index) {
    const struct function *function = inquiry->process->catalog.functions.items[index];
    const struct growth *growth = &state->growths[index];
    struct finding *finding = inquiry_report(inquiry, FINDING_HANDLE_LEAK, SEVERITY_WARNING);
    finding_title(finding, "%s is called again and again, and %s of its handles were never destroyed.", function->name,
                  unit_count((int64_t)growth->live).text);
    finding_evidence(
        finding, "%s were created and %s destroyed, and their number grew for as long as the program worked.",
        unit_count((int64_t)growth->created).text, unit_count((int64_t)(growth->created - growth->live)).text);
    if (state->allowances[index]->holds_memory)
        finding_evidence(finding, "Each of these holds device memory.");
    for (size_t i = 0; i < inquiry->failures.all.count; i++) {
        struct failure *failure = inquiry->failures.all.items[i];
        if (failure->function == function && !failure->succeeded_later) {
            finding->severity = SEVERITY_ERROR;
            finding_quote(finding, &failure->call);
        }
    }
    finding_advice(finding, "Create one for each thread and reuse it, or destroy each after its use.");
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    (void)run_state;
    const struct process *process = inquiry->process;
    const struct objects *objects = &inquiry->pass->model->objects;
    bool is_complete = objects_are_complete(objects, process->end_ns);
    /* The totals cannot be split, and leave out what a pause destroyed. */
    uint64_t *successes =
        is_complete || process->window.is_set || process->was_paused ? NULL : count_successes(process);
    for (size_t i = 0; i < process->catalog.functions.count && (is_complete || successes); i++) {
        if (!state->allowances[i])
            continue;
        state->growths[i].created = objects->makers[i].created;
        state->growths[i].live = objects->makers[i].live;
        if (successes)
            take_totals(&state->growths[i], inquiry, process->catalog.functions.items[i], successes);
        if (leaks(state, inquiry, i) && !may_lack_destructions(process, i))
            report(state, inquiry, i);
    }
    free(successes);
    free(state->allowances);
    free(state->growths);
}

const struct rule handle_leak_rule = {
    .state_size = sizeof(struct state), .begin = begin, .repeats = NO_REPEATS, .call = take_call, .conclude = conclude};
