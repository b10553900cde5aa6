/* handle-leak: handles pile up for as long as the program works. A pool that is filled at the start is no leak. */
#include "tools/diagnose/rule.h"
#include "tools/libraries/module.h"

enum {
    FOR_EACH_THREAD = 4
};

struct growth {
    uint64_t peak, work_at_peak;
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
        state->growths[index] = (struct growth){live, inquiry->work};
}

static bool leaks(const struct state *state, const struct inquiry *inquiry, size_t index) {
    const struct maker *maker = &inquiry->pass->model->objects.makers[index];
    const struct growth *growth = &state->growths[index];
    return growth->peak && maker->live > state->allowances[index]->alive && maker->live >= growth->peak / 2 &&
           maker->live > FOR_EACH_THREAD * inquiry->process->lanes.all.count &&
           growth->work_at_peak >= inquiry->work / 2;
}

static bool may_lack_destructions(const struct process *process, size_t index) {
    const struct signature *maker = process->catalog.functions.items[index]->signature;
    return process_may_lack_for(process, CALLS_DESTRUCTIONS, &maker->parameters[maker->subject], INT64_MIN, INT64_MAX);
}

static void report(const struct state *state, struct inquiry *inquiry, size_t index) {
    const struct function *function = inquiry->process->catalog.functions.items[index];
    const struct maker *maker = &inquiry->pass->model->objects.makers[index];
    struct finding *finding = inquiry_report(inquiry, FINDING_HANDLE_LEAK, SEVERITY_WARNING);
    finding_title(finding, "%s is called again and again, and %s of its handles were never destroyed.", function->name,
                  unit_count((int64_t)maker->live).text);
    finding_evidence(
        finding, "%s were created and %s destroyed, and their number grew for as long as the program worked.",
        unit_count((int64_t)maker->created).text, unit_count((int64_t)(maker->created - maker->live)).text);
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
    for (size_t i = 0; i < inquiry->process->catalog.functions.count; i++)
        if (leaks(state, inquiry, i) && !may_lack_destructions(inquiry->process, i))
            report(state, inquiry, i);
    free(state->allowances);
    free(state->growths);
}

const struct rule handle_leak_rule = {
    .state_size = sizeof(struct state), .begin = begin, .call = take_call, .conclude = conclude};
