/* input-starved and launch-bound: the device idles in every step, because the host does not keep up. */
#include "tools/diagnose/rule.h"
#include "tools/diagnose/speed.h"
#include "tools/frameworks/activity.h"

enum {
    FEWEST_STEPS = 4,
    FEWEST_BURSTS = 4,
    PERCENT_STARVED = 15,
    FEWEST_LAUNCHES = 5, /* in a step */
    PIECES_OF_A_BUSY_LINE = 50,
    LAUNCHES_FOR_EACH_WAIT = 4,
    SHORT_KERNEL_NS = 50000,
    LONGEST_LAUNCH_NS = 500000, /* beyond that, the host is doing something else */
};

static const int64_t least_launch_saving = 500 * MILLISECOND;

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* The costliest that comes up in one step of every `rarest` or more. A checkpoint does not. */
static const struct cause *top_habit(const struct step_costs *costs, enum cause_kind kind, struct interval when,
                                     uint64_t rarest) {
    const struct cause *top = NULL;
    for (size_t i = 0; i < costs->causes.count; i++) {
        const struct cause *cause = costs->causes.items[i];
        if (cause->kind == kind && cause->steps * rarest >= costs->steps &&
            cause_mean(costs, cause, when) > cause_mean(costs, top, when))
            top = cause;
    }
    return top;
}

/* The samples of one line are spread over the stacks of all that it calls. */
static const struct cause *where_host_was(const struct step_costs *costs, struct interval when) {
    struct site_tally tally = {0};
    const struct cause *top = NULL;
    for (size_t i = 0; i < costs->causes.count; i++)
        if (costs->causes.items[i]->kind == CAUSE_SAMPLE)
            site_tally_add(&tally, stack_site(costs->causes.items[i]->stack),
                           (uint64_t)cause_mean(costs, costs->causes.items[i], when) *
                               least((int64_t)costs->causes.items[i]->steps, (int64_t)costs->steps / 4 + 1));
    const struct site *site = site_tally_finish(&tally);
    for (size_t i = 0; site && i < costs->causes.count; i++) {
        const struct cause *cause = costs->causes.items[i];
        if (cause->kind == CAUSE_SAMPLE && stack_site(cause->stack) == site &&
            cause_mean(costs, cause, when) > cause_mean(costs, top, when))
            top = cause;
    }
    return top;
}

/* What a typical step loses. Workers that deliver in bursts starve only some steps, so then it is a trimmed mean. */
static int64_t starved_time(const struct steps *steps, bool is_in_bursts) {
    int64_t typical_ns = least(step_idle_ns(&steps->typical), steps->typical.figures[STEP_AWAY]);
    __int128 total_ns = 0, all = 0, starved = 0;
    for (size_t i = steps_warm_up(steps); is_in_bursts && i < steps->rows.count; i++) {
        const struct step *row = &steps->rows.items[i];
        int64_t lost_ns = least(step_idle_ns(row), row->figures[STEP_AWAY]);
        all += row->is_estimate ? 0 : row->count;
        if (!row->is_estimate && lost_ns >= row->figures[STEP_DURATION] / 2) {
            total_ns += lost_ns;
            starved += row->count;
        }
    }
    return starved >= FEWEST_BURSTS && starved * 5 >= all && total_ns / all > typical_ns ? time_clamp(total_ns / all)
                                                                                         : typical_ns;
}

static bool uploads_in_each_step(const struct inquiry *inquiry, const struct steps *steps) {
    const struct devices *devices = &inquiry->pass->result->devices;
    for (size_t i = 0; i < devices->all.count; i++)
        if (devices->all.items[i]->copies[HOST_TO_DEVICE].calls >= steps->rows.count / 2)
            return true;
    return false;
}

/* A line that submits work all through the step takes all of a busy machine's interruptions. */
static bool is_only_interrupted(const struct inquiry *inquiry, const struct site *site, int64_t lost_ns) {
    const struct lines *lines = &inquiry->pass->analysis->lines;
    uint64_t pieces = 0;
    for (size_t i = 0; i < lines->all.count; i++)
        pieces += stack_site(lines->all.items[i]->stack) == site ? lines->all.items[i]->cost.pieces : 0;
    pieces /= inquiry->pass->result->steps.count;
    return pieces >= PIECES_OF_A_BUSY_LINE && (uint64_t)lost_ns / pieces < LONGEST_LAUNCH_NS / 5;
}

/* Gives the time of each step that the host is away for a reason of its own, reported or not. */
static int64_t look_for_starving(struct inquiry *inquiry, const struct steps *steps) {
    const struct step_costs *costs = inquiry->pass->step_costs;
    struct interval when = steps->typical.when;
    const struct cause *sample = where_host_was(costs, when);
    const struct stack *stack = sample ? sample->stack : NULL;
    if (stack && frame_roles(stack->frame) & FRAME_AWAITS_BACKWARD)
        return 0;
    bool is_loader = stack_is_loading_data(stack);
    if (!is_loader && process_is_imported(inquiry->process) &&
        !note_text(inquiry->process->identity, FIELD(process, places)))
        return 0;
    const struct cause *gap = top_habit(costs, CAUSE_GAP, when, is_loader ? 5 : 2);
    /* A busy machine's interruptions fall anywhere, so only the gaps before one line count. */
    int64_t lost_ns = least(starved_time(steps, is_loader), 2 * cause_mean(costs, gap, when));
    if (stack && !is_loader && is_only_interrupted(inquiry, stack_site(stack), lost_ns))
        return 0;
    int64_t step_ns = steps->typical.figures[STEP_DURATION], saving_ns = over_steps(lost_ns, steps->count);
    if (lost_ns > step_idle_ns(&steps->typical))
        step_ns += lost_ns - step_idle_ns(&steps->typical);
    if (stack_is_compiling(stack) && inquiry_has(inquiry, FINDING_REPEATED_AUTOTUNE))
        return lost_ns;
    if (!gap || lost_ns < step_ns / 100 * PERCENT_STARVED ||
        !saving_matters(inquiry->process, inquiry_working_time(inquiry), saving_ns) ||
        (stack ? stack_is_awaiting_request(stack) : !uploads_in_each_step(inquiry, steps)))
        return lost_ns;
    struct finding *finding =
        findings_add_saving(inquiry->findings, FINDING_INPUT_STARVED, inquiry->process, saving_ns);
    finding->site = stack_site(stack ? stack : gap->stack);
    finding_title(finding, "The GPU idles for %s of each step while the host %s%s.", unit_share(lost_ns, step_ns).text,
                  is_loader ? "gets the next batch"
                  : stack   ? "is busy"
                            : "prepares its next work",
                  at_site(finding->site).text);
    finding_evidence(finding, "A step takes %s. The device works for %s, and idles for %s while no GPU call is made.",
                     unit_duration(step_ns).text, unit_duration(steps->typical.figures[STEP_WORKING]).text,
                     unit_duration(lost_ns).text);
    if (stack && stack->frame != finding->site)
        finding_evidence(finding, "Python was most often in %s%s.", or_unknown(stack->frame->function),
                         at_site(stack->frame).text);
    if (gap->stack)
        finding_evidence(finding, "The work that ends the gap is submitted%s.", at_site(stack_site(gap->stack)).text);
    if (stack && !is_loader)
        finding_advice(finding, "Make that line cheaper, run it less often, or move it to another thread or to the "
                                "GPU. If it prepares the input:");
    finding_advice(finding, "%s", inquiry_advice(inquiry, stack, ADVICE_LOAD_IN_PARALLEL));
    return lost_ns;
}

static const struct site *line_that_launches_most(const struct lines *lines) {
    struct site_tally tally = {0};
    for (size_t i = 0; i < lines->all.count; i++)
        site_tally_add(&tally, stack_site(lines->all.items[i]->stack), lines->all.items[i]->cost.launches);
    return site_tally_finish(&tally);
}

static void look_for_short_kernels(struct inquiry *inquiry, const struct steps *steps, int64_t away_ns) {
    const int64_t *typical = steps->typical.figures;
    int64_t launches = typical[STEP_LAUNCHES];
    int64_t lost_ns = least(step_idle_ns(&steps->typical), typical[STEP_HOST]) - away_ns;
    int64_t saving_ns = over_steps(lost_ns / 4 * 3, steps->count);
    /* In a framework, so few may be one of many like layers, which nothing tells from steps. */
    int64_t fewest = framework_of_process(inquiry->process) ? 1 : FEWEST_LAUNCHES;
    if (launches < fewest || lost_ns / launches > LONGEST_LAUNCH_NS ||
        typical[STEP_WAITS] > launches / LAUNCHES_FOR_EACH_WAIT || typical[STEP_WORKING] / launches > SHORT_KERNEL_NS ||
        lost_ns < typical[STEP_DURATION] / 2 ||
        (saving_ns < least_launch_saving && !process_is_imported(inquiry->process)) ||
        !saving_matters(inquiry->process, inquiry_working_time(inquiry), saving_ns))
        return;
    struct finding *finding = findings_add_saving(inquiry->findings, FINDING_LAUNCH_BOUND, inquiry->process, saving_ns);
    finding->site = line_that_launches_most(&inquiry->pass->analysis->lines);
    finding_title(finding, "The GPU idles for %s of each step, between kernels that are quicker to run than to launch.",
                  unit_share(lost_ns, typical[STEP_DURATION]).text);
    finding_evidence(finding, "A step takes %s and has %s kernels. Each takes the device %s, and the host %s.",
                     unit_duration(typical[STEP_DURATION]).text, unit_count(launches).text,
                     unit_duration(typical[STEP_WORKING] / launches).text,
                     unit_duration((typical[STEP_HOST] - away_ns) / launches).text);
    if (finding->site)
        finding_evidence(finding, "The most are launched%s.", at_site(finding->site).text);
    inquiry_advise(inquiry, finding, ADVICE_LAUNCH_LESS);
    finding_advice(finding, "Or use a larger batch, which the device has time for.");
}

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    const struct steps *steps = inquiry_timed_steps(inquiry, FEWEST_STEPS - process_is_imported(inquiry->process));
    (void)state, (void)run_state;
    if (!steps)
        return;
    look_for_short_kernels(inquiry, steps, look_for_starving(inquiry, steps));
}

const struct rule starved_rule = {.conclude = conclude};
