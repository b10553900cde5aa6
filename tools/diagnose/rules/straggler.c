/* straggler: one rank takes longer over its own part of each step, and the others wait for it. */
#include "tools/diagnose/rule.h"
#include "tools/diagnose/speed.h"
#include "tools/frameworks/activity.h"

enum {
    FEWEST_STEPS = 6,
    PERCENT_OF_A_STEP = 15,
    KEPT_LINES = 8,
};

struct line_cost {
    const struct stack *stack;
    int64_t ns; /* in each step */
};

/* What a rank does in a step besides waiting. */
struct own_work {
    const struct process *process;
    uint64_t steps;
    int64_t working_ns;
    int64_t step_ns, idle_ns, waiting_ns;
    int64_t ns[WAITING_PLACES], total_ns[WAITING_PLACES];
    struct line_cost lines[WAITING_PLACES][KEPT_LINES]; /* the costliest first */
    struct throttling throttling;
};

struct run_state {
    VECTOR(struct own_work) ranks;
};

static void keep_line(struct line_cost *lines, struct line_cost line) {
    for (size_t i = 0; i < KEPT_LINES; i++)
        if (line.ns > lines[i].ns) {
            struct line_cost displaced = lines[i];
            lines[i] = line;
            line = displaced;
        }
}

/* Medians leave out the checkpoints of rank 0, and the last third has a rank that fell behind late. */
static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    const struct steps *steps = inquiry_steps(inquiry, FEWEST_STEPS);
    const struct step_costs *costs = inquiry->pass->step_costs;
    (void)state;
    const struct rank *rank = map_get(&inquiry->pass->analysis->ranks.by_number, (uint64_t)inquiry->process->rank);
    if (!steps || !rank || rank->collectives < steps->count / 2)
        return;
    struct step late = steps_median(steps, steps->rows.count - steps->rows.count / 3 - 1, steps->rows.count);
    struct step all = steps_sum(steps, 0, steps->rows.count);
    struct own_work *own = VECTOR_PUSH(((struct run_state *)run_state)->ranks);
    *own = (struct own_work){.process = inquiry->process,
                             .steps = steps->count,
                             .working_ns = inquiry_working_time(inquiry),
                             .step_ns = late.figures[STEP_DURATION],
                             .idle_ns = late.figures[STEP_DURATION] - late.figures[STEP_BUSY],
                             .waiting_ns = late.figures[STEP_DURATION] - late.figures[STEP_WORKING],
                             .total_ns = {all.figures[STEP_AWAY], all.figures[STEP_WORKING]},
                             .ns = {late.figures[STEP_AWAY], late.figures[STEP_WORKING]},
                             .throttling = throttling_during(inquiry, late.when)};
    bool has_samples = step_costs_top(costs, CAUSE_SAMPLE, late.when, NEVER);
    for (size_t i = 0; i < costs->causes.count; i++) {
        const struct cause *cause = costs->causes.items[i];
        struct line_cost line = {cause->stack, cause_mean(costs, cause, late.when)};
        if (cause->kind == (has_samples ? CAUSE_SAMPLE : CAUSE_GAP))
            keep_line(own->lines[WAITING_ON_HOST], line);
        else if (cause->kind <= CAUSE_COPY && !(cause->op && cause->op->traits & TRAIT_COLLECTIVE))
            keep_line(own->lines[WAITING_ON_DEVICE], line);
    }
}

static int64_t time_at(const struct line_cost *lines, const struct site *site) {
    int64_t ns = 0;
    for (size_t i = 0; i < KEPT_LINES; i++)
        ns += stack_site(lines[i].stack) == site ? lines[i].ns / KEPT_LINES : 0;
    return ns;
}

static const struct stack *find_difference(const struct line_cost *slow, const struct line_cost *usual) {
    const struct stack *best = NULL;
    int64_t most_ns = 0;
    for (size_t i = 0; i < KEPT_LINES; i++) {
        int64_t more_ns = time_at(slow, stack_site(slow[i].stack)) - time_at(usual, stack_site(slow[i].stack));
        best = more_ns > most_ns ? slow[i].stack : best;
        most_ns = more_ns > most_ns ? more_ns : most_ns;
    }
    return best;
}

static int compare_own_work(const void *left, const void *right) {
    const struct own_work *a = left, *b = right;
    return COMPARE(a->ns[WAITING_ON_HOST] + a->ns[WAITING_ON_DEVICE],
                   b->ns[WAITING_ON_HOST] + b->ns[WAITING_ON_DEVICE]);
}

static void explain(struct finding *finding, const struct own_work *slow, const struct own_work *usual,
                    enum waiting_place place) {
    const struct stack *stack = find_difference(slow->lines[place], usual->lines[place]);
    bool is_throttled = place == WAITING_ON_DEVICE && *slow->throttling.why &&
                        (!*usual->throttling.why || slow->throttling.clock_mhz < usual->throttling.clock_mhz);
    struct word more = unit_duration(slow->ns[place] - usual->ns[place]);
    finding->site = stack_site(stack);
    if (is_throttled) {
        finding_title(finding, "The others wait for rank %d, whose card is throttled by %s.", slow->process->rank,
                      slow->throttling.why);
        finding_advice(finding, "On %s: %s", slow->process->host, slow->throttling.advice);
        finding_command(finding, THROTTLING_COMMAND);
        return;
    }
    finding_title(finding, "The others wait for rank %d, whose %s spends %s more in each step%s.", slow->process->rank,
                  place == WAITING_ON_HOST ? "host" : "device", more.text, at_site(finding->site).text);
    finding_advice(finding, "%s",
                   place == WAITING_ON_DEVICE
                       ? "Give every rank as much work, such as batches of as many tokens. If it has, try another card."
                   : stack_is_loading_data(stack)
                       ? "Its input comes late. Check its disk, its CPUs and its share of the data."
                       : "Share that work among the ranks, do it less often, or move it to another thread.");
    if (place != WAITING_ON_DEVICE && stack_is_loading_data(stack))
        finding_advice(finding, "%s", framework_advice(framework_of_stack(stack), stack, ADVICE_LOAD_IN_PARALLEL));
}

static void report(struct findings *findings, const struct own_work *slow, const struct own_work *usual) {
    int64_t on_host = slow->ns[WAITING_ON_HOST] - usual->ns[WAITING_ON_HOST],
            on_device = slow->ns[WAITING_ON_DEVICE] - usual->ns[WAITING_ON_DEVICE];
    /* A host's delay costs nothing while its device is still busy. */
    on_host = on_host < slow->idle_ns ? on_host : slow->idle_ns;
    enum waiting_place place = on_device > on_host ? WAITING_ON_DEVICE : WAITING_ON_HOST;
    int64_t more_ns = on_device > on_host ? on_device : on_host, saving_ns = over_steps(more_ns, slow->steps),
            seen_ns = slow->total_ns[place] - usual->total_ns[place];
    /* The steps that the size cap dropped have no gaps to add up. */
    if (seen_ns < saving_ns && !slow->process->file.header.dropped_calls)
        saving_ns = seen_ns;
    bool others_wait = usual->waiting_ns >= more_ns / 2 && usual->step_ns >= slow->step_ns - more_ns / 2;
    if (!others_wait || more_ns < slow->step_ns / 100 * PERCENT_OF_A_STEP ||
        !saving_matters(slow->process, slow->working_ns, saving_ns))
        return;
    /* These would tell the same again. */
    for (size_t i = 0; i < findings->all.count; i++) {
        struct finding *other = findings->all.items[i];
        other->is_withdrawn |= other->process == slow->process
                                   ? (other->kind == FINDING_INPUT_STARVED || other->kind == FINDING_HOST_STALL) &&
                                         place == WAITING_ON_HOST
                                   : other->kind == FINDING_SLOWDOWN || other->kind == FINDING_COMMUNICATION_BOUND;
    }
    struct finding *finding = findings_add_saving(findings, FINDING_STRAGGLER, slow->process, saving_ns);
    finding_evidence(finding, "A step takes %s. Rank %d, on %s, spends %s of it %s, and rank %d spends %s.",
                     unit_duration(slow->step_ns).text, slow->process->rank, slow->process->host,
                     unit_duration(slow->ns[place]).text,
                     place == WAITING_ON_HOST ? "outside GPU calls" : "in its own kernels", usual->process->rank,
                     unit_duration(usual->ns[place]).text);
    finding_evidence(finding, "The device of rank %d has none of its own work for %s of each step.",
                     usual->process->rank, unit_duration(usual->waiting_ns).text);
    explain(finding, slow, usual, place);
}

static void conclude_run(void *run_state, const struct analysis *analysis, struct findings *findings) {
    struct run_state *run = run_state;
    (void)analysis;
    VECTOR_SORT(run->ranks, compare_own_work);
    if (run->ranks.count > 1)
        report(findings, &run->ranks.items[run->ranks.count - 1], &run->ranks.items[(run->ranks.count - 2) / 2]);
    free(run->ranks.items);
}

const struct rule straggler_rule = {
    .run_state_size = sizeof(struct run_state), .conclude = conclude, .conclude_run = conclude_run};
