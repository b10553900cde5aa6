/* not-finite: a number that the host reads in step after step, such as the loss, has become NaN or infinite for good.
 */
#include "tools/diagnose/rule.h"
#include "tools/diagnose/speed.h"

enum {
    FEWEST_READS = 3,
    FEWEST_STEPS = 5,
    FEWEST_STEPS_WITH_A_SCALER = 16, /* which halves its scale in each, from 65,536 */
    QUIET_STEPS = 2,
    MOST_LISTED = 4,
};

/* The first call of a kind of work. */
struct debut {
    int64_t time_ns, kernel;
    const struct function *function;
    uint32_t site;
};

struct state {
    VECTOR(struct reading_row) numbers; /* those that have stopped being finite, the earliest first */
    VECTOR(struct debut) debuts;
};

static uint64_t last_ticks_of(const struct reading_row *row) {
    return row->bad_reads ? row->last_bad_ticks : row->last_finite_ticks;
}

static struct reading_row joined(struct reading_row before, struct reading_row after) {
    if (!after.finite_reads) {
        after.last_finite_ticks = before.last_finite_ticks;
        after.first_bad_ticks = before.bad_reads ? before.first_bad_ticks : after.first_bad_ticks;
        after.bad_reads += before.bad_reads;
    }
    after.finite_reads += before.finite_reads;
    after.recoveries += before.recoveries;
    after.usual = after.usual < READS_TO_TELL_A_TYPE ? after.usual + before.usual : after.usual;
    return after;
}

static int compare_starts(const void *left, const void *right) {
    const struct reading_row *a = left, *b = right;
    return COMPARE(a->first_bad_ticks, b->first_bad_ticks);
}

/*
 * A read can move to another instruction of its line: a compiler copies a loop, and Python 3.11 changes a call once it
 * has run a few times. So a row that begins after another of its stack has ended is the same number.
 */
static void begin(void *context, struct inquiry *inquiry) {
    struct state *state = context;
    const struct process *process = inquiry->process;
    for (size_t i = 0; i < process->kinds.readings.count; i++) {
        struct reading_row row = *process->kinds.readings.items[i], *before = NULL;
        if (!row.finite_reads && !row.bad_reads)
            continue;
        for (size_t j = 0; j < state->numbers.count; j++) {
            struct reading_row *each = &state->numbers.items[j];
            if (each->is_typed == row.is_typed && last_ticks_of(each) <= row.first_ticks &&
                sites_stack(&process->catalog, each->site) == sites_stack(&process->catalog, row.site) &&
                (!before || last_ticks_of(each) < last_ticks_of(before)))
                before = each;
        }
        if (before)
            *before = joined(*before, row);
        else
            *VECTOR_PUSH(state->numbers) = row;
    }
    size_t kept = 0;
    for (size_t i = 0; i < state->numbers.count; i++) {
        struct reading_row row = state->numbers.items[i];
        if (row.bad_reads && row.finite_reads && (row.is_typed || row.usual >= READS_TO_TELL_A_TYPE))
            state->numbers.items[kept++] = row;
    }
    state->numbers.count = kept;
    VECTOR_SORT(state->numbers, compare_starts);
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    (void)inquiry;
    if (state->numbers.count && call->kind && call_is_work(call) &&
        !(call_traits(call) & (TRAIT_COPY | TRAIT_MEMSET)) && call->id == kind_as_call(call->kind).id)
        *VECTOR_PUSH(state->debuts) = (struct debut){call->start_ns, call->kernel, call->function, call->site};
}

static const struct steps *steps_of(const struct inquiry *inquiry) {
    return &inquiry->pass->result->steps;
}

/* The read that ends a step can lie just after the last one's work. */
static int64_t step_at(const struct inquiry *inquiry, uint64_t ticks) {
    const struct steps *steps = steps_of(inquiry);
    int64_t time_ns = process_time(inquiry->process, ticks), step = steps_number_at(steps, time_ns);
    const struct step *last = steps->rows.count ? &steps->rows.items[steps->rows.count - 1] : NULL;
    return step < 0 && last && time_ns >= last->when.start_ns ? (int64_t)(last->number + last->count - 1) : step;
}

static bool has_scaler(const struct inquiry *inquiry) {
    const struct framework *framework = framework_of_process(inquiry->process);
    const struct kernels *kernels = &inquiry->pass->analysis->kernels;
    for (size_t i = 0; framework && framework->scaler_mark && i < kernels->all.count; i++)
        if (kernels->all.items[i]->symbol && strstr(kernels->all.items[i]->symbol, framework->scaler_mark))
            return true;
    return false;
}

static bool lasts(const struct inquiry *inquiry, const struct reading_row *row, int64_t fewest_steps) {
    int64_t first = step_at(inquiry, row->first_bad_ticks);
    return row->bad_reads >= FEWEST_READS && first >= 0 &&
           step_at(inquiry, row->last_bad_ticks) - first >= fewest_steps - 1;
}

/* Programs check their loss, and give up at once. */
static bool ended_the_program(const struct inquiry *inquiry, const struct reading_row *row) {
    const struct uncaught *exception = &inquiry->pass->result->exception;
    if (!inquiry_process_failed(inquiry) || inquiry_has_error(inquiry) ||
        inquiry_worked_after(inquiry, process_time(inquiry->process, row->last_bad_ticks)))
        return false;
    return !exception->type ||
           name_matches(exception->message, "?(*[!a-zA-Z])@(nan|NaN|NAN|inf|Inf|?([Ii]n)finite)?([!a-zA-Z]*)");
}

static const struct op *op_in_fp16(const struct inquiry *inquiry) {
    const struct ops *ops = &inquiry->pass->analysis->ops;
    for (size_t i = 0; i < ops->all.count; i++)
        if (strcmp(op_shape_word(&ops->all.items[i]->shape, "dtype"), "fp16") == 0)
            return ops->all.items[i];
    return NULL;
}

static const struct site *site_numbered(const struct inquiry *inquiry, uint32_t site) {
    return stack_site(sites_stack(&inquiry->process->catalog, site));
}

/* An update shows one step later. Where every step brings new shapes, they say nothing. */
static bool tell_what_changed(const struct state *state, struct inquiry *inquiry, struct finding *finding,
                              const struct reading_row *row) {
    int64_t step = step_at(inquiry, row->last_finite_ticks);
    if (step < WARM_UP_STEPS + QUIET_STEPS)
        return false;
    struct interval quiet = steps_interval(steps_of(inquiry), (uint64_t)step - QUIET_STEPS, (uint64_t)step - 1);
    const struct debut *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < state->debuts.count; i++) {
        const struct debut *debut = &state->debuts.items[i];
        if (debut->time_ns >= quiet.start_ns && debut->time_ns < quiet.end_ns)
            return false;
        if (debut->time_ns >= quiet.end_ns && debut->time_ns < finding->time_ns && !count++)
            first = debut;
    }
    if (!first)
        return false;
    const char *kernel = inquiry_kernel_name(inquiry, first->kernel);
    finding_evidence(finding,
                     "Just before, in step %s, came work that had not run before, or not with those shapes: %s%s%s.",
                     unit_count(steps_number_at(steps_of(inquiry), first->time_ns)).text,
                     kernel ? kernel : first->function->name, at_site(site_numbered(inquiry, first->site)).text,
                     count > 1 ? inquiry_hold(inquiry, string_format(", and %zu more", count - 1)) : "");
    return true;
}

static void advise(struct inquiry *inquiry, struct finding *finding, bool has_changed) {
    const struct op *op = op_in_fp16(inquiry);
    const struct device *device = inquiry_device(inquiry, op && op->devices ? __builtin_ctzll(op->devices) : -1);
    if (has_changed)
        finding_advice(finding, "Look first at that new work, and at the batch of that step.");
    if (op) {
        finding_evidence(finding, "It computes in fp16, as in %s, and fp16 overflows above 65,504.", op->function);
        if (device && device->major > 0 && device->major < 8)
            finding_advice(finding, "This card has no fast bf16, so keep the part that overflows in fp32.");
        else
            inquiry_advise(inquiry, finding, ADVICE_WIDEN_FP16);
    }
    finding_advice(finding,
                   "%s a lower learning rate and clipped gradients, and look for a division by zero, or a logarithm "
                   "or a root of a number that is not positive.",
                   op || has_changed ? "Otherwise try" : "Try");
    inquiry_advise(inquiry, finding, ADVICE_FIND_NAN);
}

static struct finding *report(const struct state *state, struct inquiry *inquiry, const struct reading_row *row) {
    bool has_ended = ended_the_program(inquiry, row);
    struct finding *finding =
        inquiry_report(inquiry, FINDING_NOT_FINITE, has_ended ? SEVERITY_ERROR : SEVERITY_WARNING);
    finding->site = site_numbered(inquiry, row->site);
    finding->time_ns = process_time(inquiry->process, row->first_bad_ticks);
    finding->step = step_at(inquiry, row->first_bad_ticks);
    finding_title(
        finding, "The number that is read%s %sbecame %s%s, and %s.", at_site(finding->site).text,
        row->is_typed ? "" : "likely ", row->is_nan ? "NaN" : "infinite",
        finding->step < 0 ? "" : inquiry_hold(inquiry, string_format(" in step %s", unit_count(finding->step).text)),
        has_ended ? "the program then failed" : "stayed so");
    finding_evidence(finding, "It was finite in %s read%s, up to %s s, and in none of the %s after that.",
                     unit_count((int64_t)row->finite_reads).text, plural(row->finite_reads),
                     unit_time(process_time(inquiry->process, row->last_finite_ticks)).text,
                     unit_count((int64_t)row->bad_reads).text);
    if (row->recoveries)
        finding_evidence(finding, "It had come back from that %s time%s before.", unit_count(row->recoveries).text,
                         plural(row->recoveries));
    if (!row->is_typed)
        finding_evidence(finding,
                         "The copy does not give its type, but its earlier values looked like floating point.");
    if (has_ended && inquiry->pass->result->exception.type)
        finding_evidence(finding, "The program ended with %s",
                         inquiry_hold(inquiry, exception_headline(&inquiry->pass->result->exception)));
    advise(inquiry, finding, tell_what_changed(state, inquiry, finding, row));
    return finding;
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    int64_t fewest_steps = state->numbers.count && has_scaler(inquiry) ? FEWEST_STEPS_WITH_A_SCALER : FEWEST_STEPS;
    struct finding *finding = NULL;
    (void)run_state;
    for (size_t i = 0, listed = 0; i < state->numbers.count && listed < MOST_LISTED; i++) {
        const struct reading_row *row = &state->numbers.items[i];
        if (!lasts(inquiry, row, fewest_steps) && !ended_the_program(inquiry, row))
            continue;
        if (!listed++)
            finding = report(state, inquiry, row);
        else
            finding_evidence(finding, "Another number followed%s, at %s s.",
                             at_site(site_numbered(inquiry, row->site)).text,
                             unit_time(process_time(inquiry->process, row->first_bad_ticks)).text);
    }
    free(state->numbers.items);
    free(state->debuts.items);
}

const struct rule not_finite_rule = {
    .state_size = sizeof(struct state), .repeats = NO_REPEATS, .begin = begin, .call = take_call, .conclude = conclude};
