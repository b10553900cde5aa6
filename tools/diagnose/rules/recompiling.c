/* repeated-autotune, where a framework has told which function it compiles again and again, and with what shapes. */
#include "tools/analysis/window.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/speed.h"

enum {
    MANY_TIMES = 10,
    FEWEST_TIMES = 5, /* a last, smaller batch and an evaluation each take one */
    PERCENT_FLOOR = 10,
    WARM_UP = 10, /* one part in so many of the work */
    MOST_DIMENSIONS = 16,
};

struct state {
    const struct note *worst;  /* the last of the function that lost most, or NULL */
    const struct note *shapes; /* its last that has shapes, or NULL */
    int64_t ns, last_ns;       /* the first is of all that are compiled as often */
    size_t others;
    uint64_t work_at_last;
};

static const struct model_layer *function_of(const struct process *process, const struct note *note) {
    return sites_variant(&process->catalog, (uint32_t)note_number(note, FIELD(recompiled, site), 0)).layer;
}

static int64_t time_of(const struct note *note) {
    return time_clamp(note_number(note, FIELD(recompiled, ns), 0));
}

static int64_t count_of(const struct note *note) {
    return note_number(note, FIELD(recompiled, count), 0);
}

static bool is_worse(const struct note *note, const struct note *other) {
    int order = COMPARE(count_of(note) >= FEWEST_TIMES, count_of(other) >= FEWEST_TIMES);
    return order ? order > 0 : time_of(note) >= time_of(other);
}

static void read_notes(void *context, struct inquiry *inquiry) {
    const struct process *process = inquiry->process;
    struct state *state = context;
    struct map lasts = {0};
    struct note *note;
    for (size_t at = 0; (note = (struct note *)catalog_next(&process->catalog, NOTE(recompiled), &at));) {
        if (!function_of(process, note))
            continue;
        map_put(&lasts, (uintptr_t)function_of(process, note), note);
        state->worst = !state->worst || is_worse(note, state->worst) ? note : state->worst;
    }
    for (size_t at = 0; state->worst && (note = (struct note *)catalog_next(&process->catalog, NOTE(recompiled), &at));)
        if (function_of(process, note) == function_of(process, state->worst) &&
            note_text(note, FIELD(recompiled, new_shape)))
            state->shapes = note;
    for (size_t i = 0; i < lasts.capacity; i++) {
        note = lasts.entries[i].value;
        if (note && (note == state->worst || count_of(note) >= MANY_TIMES)) {
            state->ns = time_clamp((__int128)state->ns + time_of(note));
            state->others += note != state->worst;
        }
    }
    state->last_ns = state->worst ? process_time(process, state->worst->ticks) : INT64_MIN;
    map_free(&lasts, NULL);
}

static bool has_lead(const void *context) {
    return ((const struct state *)context)->worst;
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    if (call->start_ns <= state->last_ns)
        state->work_at_last = inquiry->work;
}

static void add_shape(struct text *text, const char *sizes) {
    struct span rest = span_of(sizes ? sizes : "");
    text_add_char(text, '[');
    for (int i = 0; rest.length && i < MOST_DIMENSIONS; i++)
        text_format(text, i ? ", %lld" : "%lld", (long long)span_number(span_cut(&rest, ' ')));
    text_add_char(text, ']');
}

/* Returns the advice that goes with it. */
static enum advice say_what_varies(struct finding *finding, const struct state *state) {
    int64_t reshaped = note_number(state->worst, FIELD(recompiled, reshaped), -1);
    if (reshaped < 0) {
        finding_evidence(finding,
                         "It is passed no array, so the shapes that it reads likely vary, as those of batches.");
        return ADVICE_STOP_COMPILING;
    }
    if (!state->shapes || reshaped < count_of(state->worst) / 2) {
        finding_evidence(finding,
                         "Its arrays %skeep their shapes. So a Python value among its arguments likely varies, "
                         "or the function is made anew.",
                         reshaped ? "mostly " : "");
        return ADVICE_KEEP_FUNCTION;
    }
    struct text change = {0};
    add_shape(&change, note_text(state->shapes, FIELD(recompiled, old_shape)));
    text_add(&change, " to ");
    add_shape(&change, note_text(state->shapes, FIELD(recompiled, new_shape)));
    finding_evidence(finding, "The shapes of its arguments vary: the last time, one went from %s.",
                     text_string(&change));
    text_free(&change);
    return ADVICE_STOP_COMPILING;
}

/* Gives its saving. A compiler that no sample recognised looks like a busy host, and one that varies like a slowdown.
 */
static int64_t withdraw(struct inquiry *inquiry, enum finding_kind kind, const struct site *site) {
    struct finding *finding = inquiry_find(inquiry, kind);
    if (!finding || (finding->site && finding->site != site))
        return 0;
    finding->is_withdrawn = true;
    return finding->saving_ns > 0 ? finding->saving_ns : 0;
}

static void report(const struct state *state, struct inquiry *inquiry, int64_t accounted_ns) {
    const struct process *process = inquiry->process;
    const struct stack *stack =
        sites_stack(&process->catalog, (uint32_t)note_number(state->worst, FIELD(recompiled, site), 0));
    if (count_of(state->worst) * 2 >= (int64_t)inquiry->pass->result->steps.count) {
        accounted_ns = time_clamp((__int128)accounted_ns + withdraw(inquiry, FINDING_HOST_STALL, stack_site(stack)));
        withdraw(inquiry, FINDING_SLOWDOWN, stack_site(stack));
    }
    /* The account of time also has what Python spends on tracing the function. */
    int64_t lost_ns = accounted_ns > state->ns ? accounted_ns : state->ns, working_ns = inquiry_working_time(inquiry);
    lost_ns = lost_ns < working_ns ? lost_ns : working_ns;
    struct finding *finding = findings_add_saving(inquiry->findings, FINDING_REPEATED_AUTOTUNE, process, lost_ns);
    finding->site = stack_site(stack);
    finding_title(finding, "%s was compiled %s times, which cost %s, %s of the run.",
                  function_of(process, state->worst)->label, unit_count(count_of(state->worst)).text,
                  unit_duration(lost_ns).text, unit_share(lost_ns, interval_length(window_interval(process))).text);
    enum advice advice = say_what_varies(finding, state);
    if (state->others)
        finding_evidence(finding, "That includes %s other function%s compiled again and again.",
                         unit_count((int64_t)state->others).text, state->others > 1 ? "s that were" : " that was");
    const struct framework *framework = framework_of_stack(stack);
    finding_advice(finding, "%s",
                   framework_advice(framework ? framework : framework_of_process(process), stack, advice));
}

/* What is left is then the first call of a function, as at the first evaluation. */
static bool is_told_of_all(const struct process *process) {
    const struct framework *framework = framework_of_process(process);
    return framework && framework->only_compiles && catalog_next(&process->catalog, NOTE(pool), &(size_t){0});
}

/* It takes the place of a finding that it explains, which knows no function. */
static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    const struct state *state = context;
    (void)run_state;
    if (inquiry->process->window.is_set)
        return;
    struct finding *vague = inquiry_find(inquiry, FINDING_REPEATED_AUTOTUNE);
    int64_t working_ns = inquiry_working_time(inquiry);
    bool goes_on = count_of(state->worst) >= MANY_TIMES && state->work_at_last >= inquiry->work / 2;
    if (vague && state->worst && (goes_on || state->ns >= vague->saving_ns / 4)) {
        vague->is_withdrawn = true;
        /* A few fixed shapes are each compiled once. */
        if (count_of(state->worst) >= FEWEST_TIMES && state->work_at_last >= inquiry->work / WARM_UP)
            report(state, inquiry, vague->saving_ns);
    } else if (goes_on && state->ns >= working_ns / 100 * PERCENT_FLOOR &&
               saving_matters(inquiry->process, working_ns, state->ns)) {
        report(state, inquiry, 0);
    } else if (vague && is_told_of_all(inquiry->process)) {
        vague->is_withdrawn = true;
    }
}

const struct rule recompiling_rule = {.state_size = sizeof(struct state),
                                      .begin = read_notes,
                                      .has_lead = has_lead,
                                      .call = take_call,
                                      .conclude = conclude};
