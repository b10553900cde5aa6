/* slowdown: from some step on, the steps are slower, and stay so. */
#include "tools/diagnose/rule.h"
#include "tools/diagnose/shell.h"
#include "tools/diagnose/speed.h"

#include <math.h>

enum {
    FEWEST_STEPS = 8, /* on each side */
    NEAR_PART = 10,   /* of the shorter side */
    PERCENT_SLOWER = 25,
    TIMES_SLOWER_ON_HOST = 4, /* where no line is to blame, since a busy machine does as much as twice */
};

struct change {
    const struct step_costs *costs;
    enum step_figure figure; /* in which it is looked for */
    size_t row;
    struct step before, after; /* medians */
};

static int64_t rise_of(const struct change *change, enum step_figure figure) {
    return change->after.figures[figure] - change->before.figures[figure];
}

static int64_t rise_of_cause(const struct change *change, const struct cause *cause) {
    return cause_mean(change->costs, cause, change->after.when) - cause_mean(change->costs, cause, change->before.when);
}

static const struct cause *rose_most(const struct change *change, enum cause_kind kind) {
    return step_costs_top(change->costs, kind, change->after.when, change->before.when);
}

/* The median of a row and its neighbours, so that a checkpoint is no change. */
static double level_at(const struct steps *steps, size_t row, enum step_figure figure) {
    const struct step *rows = steps->rows.items;
    double a = (double)step_mean(&rows[row ? row - 1 : row], figure), b = (double)step_mean(&rows[row], figure),
           c = (double)step_mean(&rows[row + 1 < steps->rows.count ? row + 1 : row - 1], figure);
    return log1p(fmax(fmin(a, b), fmin(fmax(a, b), c)));
}

/* The row at which a rise from one level to another fits best, or 0. */
static size_t find_rise(const struct steps *steps, enum step_figure figure) {
    size_t first = steps_warm_up(steps), best = 0;
    double total = 0, all = 0, sum = 0, count = 0, best_fit = 0;
    for (size_t i = first; i < steps->rows.count; i++) {
        total += level_at(steps, i, figure) * (double)steps->rows.items[i].count;
        all += (double)steps->rows.items[i].count;
    }
    for (size_t i = first; i + FEWEST_STEPS <= steps->rows.count; i++) {
        double fit =
            i >= first + FEWEST_STEPS ? ((total - sum) / (all - count) - sum / count) * sqrt(count * (all - count)) : 0;
        if (fit > best_fit) {
            best_fit = fit;
            best = i;
        }
        sum += level_at(steps, i, figure) * (double)steps->rows.items[i].count;
        count += (double)steps->rows.items[i].count;
    }
    return best;
}

static int64_t median_of(const struct steps *steps, const struct change *change, size_t first, size_t end) {
    return steps_median(steps, first, end).figures[change->figure];
}

/* Most steps lie on their side of the middle, as they do not where batches merely vary. */
static bool is_lasting(const struct steps *steps, const struct change *change) {
    int64_t middle_ns = change->before.figures[change->figure] + rise_of(change, change->figure) / 2;
    size_t first = steps_warm_up(steps), end = steps->rows.count, slow_before = 0, fast_after = 0;
    for (size_t i = first; i < end; i++) {
        bool is_slow = step_mean(&steps->rows.items[i], change->figure) > middle_ns;
        slow_before += i < change->row && is_slow;
        fast_after += i >= change->row && !is_slow;
    }
    return slow_before * 5 <= change->row - first && fast_after * 5 <= end - change->row &&
           median_of(steps, change, end - FEWEST_STEPS, end) > middle_ns;
}

/* Decoding gets a little slower with each token, and that is no fault. Estimates take some steps to follow a change. */
static bool is_sudden(const struct steps *steps, const struct change *change) {
    size_t row = change->row, after = steps->rows.count - row, near = (row < after ? row : after) / NEAR_PART;
    near = near > FEWEST_STEPS ? near : FEWEST_STEPS;
    return median_of(steps, change, row, row + near) - median_of(steps, change, row - near, row) >=
           rise_of(change, change->figure) / 3 * 2;
}

/* Work on a list that grows does that, and decoding does not. */
static bool has_more_kernels(const struct change *change) {
    return rise_of(change, STEP_LAUNCHES) > change->before.figures[STEP_LAUNCHES] / (100 / PERCENT_SLOWER);
}

static const char *precision_of(const struct op *op) {
    return strcmp(op_shape_word(&op->shape, "compute_type"), "tf32") ? op_shape_word(&op->shape, "dtype") : "tf32";
}

/* The trace may lack a descriptor of one, or the math mode. */
static bool may_be_alike(const struct op *old, const struct op *op) {
    const char *old_type = op_shape_word(&old->shape, "dtype"), *type = op_shape_word(&op->shape, "dtype");
    if (strcmp(old_type, type) != 0)
        return !*old_type || !*type;
    return !*op_shape_word(&old->shape, "compute_type") != !*op_shape_word(&op->shape, "compute_type");
}

/* The operation that one stands in for: of those that stopped, one of its shape, or else the costliest of its kind. */
static const struct op *find_replaced(const struct change *change, const struct op *op) {
    const struct op *best = NULL;
    int64_t most_ns = 0;
    for (size_t i = 0; i < change->costs->causes.count; i++) {
        const struct cause *cause = change->costs->causes.items[i];
        int64_t fall_ns =
            cause->op && !strcmp(cause->op->shape.kind, op->shape.kind) ? -rise_of_cause(change, cause) : 0;
        if (fall_ns <= cause_mean(change->costs, cause, change->after.when) || fall_ns <= 0)
            continue;
        if (cause->op->shape_key == op->shape_key)
            return cause->op;
        best = fall_ns > most_ns ? cause->op : best;
        most_ns = fall_ns > most_ns ? fall_ns : most_ns;
    }
    return best;
}

/* These give the cause in words, which the caller frees, and add the advice. */
static char *explain_new_work(const struct change *change, struct finding *finding, const struct op *op) {
    const struct op *old = op ? find_replaced(change, op) : NULL;
    if (old && may_be_alike(old, op)) {
        finding_advice(finding, "See what changes at that step: the inputs' shapes, their type, or TF32.");
        return string_format("%s takes longer", op->shape.kind);
    }
    if (old && strcmp(precision_of(old), precision_of(op)) != 0) {
        finding_advice(finding, "See what turns mixed precision or TF32 off, or changes the type, at that step.");
        return string_format("%s runs in %s, where it ran in %s", op->shape.kind, precision_of(op), precision_of(old));
    }
    if (old && old->shape_key == op->shape_key) {
        finding_advice(finding, "Keep the first algorithm. A library changes it when its workspace no longer fits, or "
                                "when a setting such as deterministic mode changes.");
        return string_format("%s uses the algorithm %s, where it used %s", op->shape.kind, or_unknown(op->algorithm),
                             or_unknown(old->algorithm));
    }
    if (old) {
        finding_advice(finding, "See why the inputs' shapes change at that step. If that is meant, so is the time.");
        return string_format("%s has another shape", op->shape.kind);
    }
    finding_advice(finding, "See what starts that work at that step, and whether each step needs it.");
    return string_copy("there is new work on the device");
}

static void name_kernel(struct inquiry *inquiry, const struct change *change, struct finding *finding,
                        const struct cause *work) {
    struct kernel_rise rise = step_costs_top_kernel(change->costs, work, change->after.when, change->before.when);
    const char *name = rise.cause ? inquiry_symbol_name(inquiry, rise.cause->kernel->symbol) : NULL;
    if (!name || rise.after_ns < rise.before_ns + rise.before_ns / 10)
        return;
    finding->site = stack_site(rise.cause->stack) ? stack_site(rise.cause->stack) : finding->site;
    if (rise.before_ns)
        finding_evidence(finding, "The kernel %s went from %s to %s.", name, unit_duration(rise.before_ns).text,
                         unit_duration(rise.after_ns).text);
    else
        finding_evidence(finding, "The kernel %s is new there, and takes %s.", name, unit_duration(rise.after_ns).text);
}

static char *explain_device(struct inquiry *inquiry, const struct change *change, struct finding *finding,
                            const struct throttling *throttling) {
    const struct cause *work = rose_most(change, CAUSE_DEVICE), *copy = rose_most(change, CAUSE_COPY);
    if (rise_of_cause(change, copy) > rise_of(change, STEP_WORKING) / 2) {
        finding->site = stack_site(copy->stack);
        finding_advice(finding, "See why more is copied from that step on, and keep the data on the device.");
        return string_format("copies take %s more", unit_duration(rise_of_cause(change, copy)).text);
    }
    if (work) {
        finding->site = stack_site(work->stack);
        finding_evidence(finding, "What grew most is %s%s, by %s in each step.",
                         work->op ? work->op->shape.kind : "the work", at_site(finding->site).text,
                         unit_duration(rise_of_cause(change, work)).text);
        name_kernel(inquiry, change, finding, work);
    }
    if (work && !cause_mean(change->costs, work, change->before.when))
        return explain_new_work(change, finding, work->op);
    if (*throttling->why) {
        finding_advice(finding, "%s", throttling->advice);
        finding_command(finding, THROTTLING_COMMAND);
        return string_format("the card is throttled by %s", throttling->why);
    }
    if (rise_of(change, STEP_LAUNCHES) > change->before.figures[STEP_LAUNCHES] / 10) {
        finding_advice(finding, "See what makes that line run more often from that step on.");
        return string_format("each has %s more kernels", unit_count(rise_of(change, STEP_LAUNCHES)).text);
    }
    finding_advice(finding,
                   "Its inputs may have grown, or another process may share the card. To see those, and its clocks:");
    finding_command(finding, "nvidia-smi -q -d PIDS,PERFORMANCE");
    return string_copy("the same kernels take longer");
}

static char *explain_host(const struct change *change, struct finding *finding) {
    const struct cause *sample = rose_most(change, CAUSE_SAMPLE),
                       *cause = sample ? sample : rose_most(change, CAUSE_GAP);
    if (rise_of(change, STEP_WAIT) > rise_of(change, STEP_HOST)) {
        finding_advice(finding, "Another rank, or another process on the card, is likely holding it up.");
        return string_format("the host waits %s longer", unit_duration(rise_of(change, STEP_WAIT)).text);
    }
    if (rise_of(change, STEP_AWAY) > rise_of(change, STEP_HOST) / 2 && cause)
        finding->site = stack_site(cause->stack);
    finding_advice(finding,
                   "See what the host does there from that step on: data that is no longer cached, a list that "
                   "grows, or logging. Other jobs may also have taken the CPUs.");
    return string_format("the host spends %s more%s%s", unit_duration(rise_of(change, STEP_HOST)).text,
                         finding->site && !sample ? " before the work" : "", at_site(finding->site).text);
}

/* A card that was at its power limit all along explains nothing, unless its clock fell. */
static struct throttling new_throttling(const struct inquiry *inquiry, const struct change *change) {
    struct throttling before = throttling_during(inquiry, change->before.when),
                      after = throttling_during(inquiry, change->after.when);
    return *before.why && after.clock_mhz >= before.clock_mhz - before.clock_mhz / 10 ? (struct throttling){0} : after;
}

static void report(struct inquiry *inquiry, const struct change *change, int64_t saving_ns, bool is_on_device,
                   const struct throttling *throttling) {
    const struct steps *steps = &inquiry->pass->result->steps;
    const int64_t *before = change->before.figures, *after = change->after.figures;
    struct finding *finding = findings_add_saving(inquiry->findings, FINDING_SLOWDOWN, inquiry->process, saving_ns);
    unsigned long long step = change->after.number;
    finding->step = (int64_t)step;
    finding->time_ns = change->after.when.start_ns;
    if (steps->source)
        finding_evidence(finding, "The device's work in a step went from %s to %s.",
                         unit_duration(before[STEP_WORKING]).text, unit_duration(after[STEP_WORKING]).text);
    finding_evidence(finding, "The host's work went from %s to %s, and its waiting from %s to %s.",
                     unit_duration(before[STEP_HOST]).text, unit_duration(after[STEP_HOST]).text,
                     unit_duration(before[STEP_WAIT]).text, unit_duration(after[STEP_WAIT]).text);
    char *why = is_on_device ? explain_device(inquiry, change, finding, throttling) : explain_host(change, finding);
    finding_title(finding, "From %sstep %llu on, a step takes %s instead of %s: %s.",
                  steps->rows.items[change->row].count > 1 ? "about " : "", step,
                  unit_duration(after[STEP_DURATION]).text, unit_duration(before[STEP_DURATION]).text, why);
    free(why);
    finding_advice(finding, "To see the steps:");
    finding_command(finding, "gputrace steps %s", trace_operand(inquiry));
}

static bool look_in(struct inquiry *inquiry, const struct steps *steps, enum step_figure figure) {
    struct change change = {inquiry->pass->step_costs, figure, find_rise(steps, figure), {0}, {0}};
    if (!change.row)
        return false;
    change.before = steps_median(steps, steps_warm_up(steps), change.row);
    change.after = steps_median(steps, change.row, steps->rows.count);
    int64_t before_ns = change.before.figures[STEP_DURATION], rise_ns = rise_of(&change, STEP_DURATION),
            saving_ns = over_steps(rise_ns, steps->rows.items->number + steps->count - change.after.number);
    if (rise_ns < before_ns / 100 * PERCENT_SLOWER ||
        !saving_matters(inquiry->process, inquiry_working_time(inquiry), saving_ns) || !is_lasting(steps, &change))
        return false;
    struct throttling throttling = new_throttling(inquiry, &change);
    /* A copy can hold the host for several times as long as the device. */
    bool is_on_device = rise_of(&change, STEP_WORKING) >= rise_ns / 2 ||
                        (rise_of(&change, STEP_WAIT) >= rise_ns / 2 &&
                         rise_of_cause(&change, rose_most(&change, CAUSE_COPY)) >= rise_ns / 10);
    bool is_at_one_line = rise_of_cause(&change, rose_most(&change, CAUSE_GAP)) >= rise_ns / 4 * 3 &&
                          rise_of(&change, STEP_AWAY) >= rise_ns / 2 && rise_ns >= 5 * MILLISECOND;
    bool is_on_host = figure == STEP_DURATION &&
                      (is_at_one_line || (rise_ns / (TIMES_SLOWER_ON_HOST - 1) >= before_ns && saving_ns >= SECOND));
    bool is_found =
        is_on_device ? is_sudden(steps, &change) || *throttling.why || has_more_kernels(&change) : is_on_host;
    if (is_found)
        report(inquiry, &change, saving_ns, is_on_device, &throttling);
    return is_found;
}

/* On a busy machine the steps' lengths vary so much that only the device's work shows where the change is. */
static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    const struct steps *steps = inquiry_steps(inquiry, 2 * (uint64_t)FEWEST_STEPS);
    (void)state, (void)run_state;
    if (steps && !look_in(inquiry, steps, STEP_DURATION) && steps->source)
        look_in(inquiry, steps, STEP_DEVICE);
}

const struct rule slowdown_rule = {.conclude = conclude};
