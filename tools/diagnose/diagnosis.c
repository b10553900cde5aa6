#include "tools/diagnose/diagnosis.h"

#include "tools/diagnose/rule.h"

static const struct rule *const rules[] = {
#define RULE(name) &name##_rule,
#include "tools/diagnose/rules.def"
#undef RULE
};

/* The rules that take one sort of event, by their place in `rules`. */
struct takers {
    size_t count;
    uint8_t places[COUNT_OF(rules)];
};

struct diagnosis {
    struct takers of_calls, of_repeats, of_activities;
    struct findings findings;
    struct inquiry inquiry;
    void *states[COUNT_OF(rules)], *run_states[COUNT_OF(rules)];
};

static void add_taker(struct takers *takers, size_t place, bool takes) {
    if (takes)
        takers->places[takers->count++] = (uint8_t)place;
}

struct diagnosis *diagnosis_new(void) {
    struct diagnosis *diagnosis = allocate(sizeof *diagnosis);
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        diagnosis->run_states[i] = allocate(rules[i]->run_state_size + 1);
        add_taker(&diagnosis->of_calls, i, rules[i]->call);
        add_taker(&diagnosis->of_repeats, i, rules[i]->call && !rules[i]->skips_repeats);
        add_taker(&diagnosis->of_activities, i, rules[i]->activity);
    }
    return diagnosis;
}

static void begin_process(void *context, const struct pass *pass) {
    struct diagnosis *diagnosis = context;
    inquiry_begin(&diagnosis->inquiry, pass, &diagnosis->findings);
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        diagnosis->states[i] = allocate(rules[i]->state_size + 1);
        if (rules[i]->begin)
            rules[i]->begin(diagnosis->states[i], &diagnosis->inquiry);
    }
}

static void take_event(void *context, const struct pass *pass, const struct trace_event *event) {
    struct diagnosis *diagnosis = context;
    (void)pass;
    if (event->kind == TRACE_BEGIN && !event->call->is_uncounted) {
        inquiry_add_call(&diagnosis->inquiry, event->call);
        const struct takers *takers =
            event->call->is_repeat && call_succeeded(event->call) ? &diagnosis->of_repeats : &diagnosis->of_calls;
        for (const uint8_t *place = takers->places; place < takers->places + takers->count; place++)
            rules[*place]->call(diagnosis->states[*place], &diagnosis->inquiry, event->call);
    } else if (event->kind == TRACE_HOST) {
        if (event->host.site != diagnosis->inquiry.host_site)
            diagnosis->inquiry.host_since_ns = event->time_ns - event->host.duration_ns;
        diagnosis->inquiry.host_site = event->host.site;
        diagnosis->inquiry.host_ns = event->time_ns;
    } else if (event->kind == TRACE_ACTIVITY) {
        const struct takers *takers = &diagnosis->of_activities;
        for (const uint8_t *place = takers->places; place < takers->places + takers->count; place++)
            rules[*place]->activity(diagnosis->states[*place], &diagnosis->inquiry, &event->activity);
    }
}

static void end_process(void *context, const struct pass *pass) {
    struct diagnosis *diagnosis = context;
    (void)pass;
    failures_finish(&diagnosis->inquiry.failures);
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (rules[i]->conclude)
            rules[i]->conclude(diagnosis->states[i], &diagnosis->inquiry, diagnosis->run_states[i]);
        free(diagnosis->states[i]);
    }
    inquiry_free(&diagnosis->inquiry);
}

struct observer diagnosis_observer(struct diagnosis *diagnosis) {
    return (struct observer){diagnosis, begin_process, take_event, end_process};
}

/* Rules see only the calls of a window, but they read the notes and the ending of the whole process. */
static bool is_outside_window(const struct finding *finding, const struct run *run) {
    struct window window = (finding->process ? finding->process : run->processes.items[0])->window;
    if (finding->kind == FINDING_GPU_UNUSED)
        return window.is_set;
    return finding->time_ns >= 0 && !window.last_blocks &&
           !window_overlaps(window, finding->time_ns, finding->call.text ? INT64_MAX : finding->time_ns);
}

struct findings diagnosis_finish(struct diagnosis *diagnosis, const struct analysis *analysis) {
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (rules[i]->conclude_run)
            rules[i]->conclude_run(diagnosis->run_states[i], analysis, &diagnosis->findings);
        free(diagnosis->run_states[i]);
    }
    struct findings findings = diagnosis->findings;
    free(diagnosis);
    for (size_t i = 0; i < findings.all.count; i++)
        findings.all.items[i]->is_withdrawn |= is_outside_window(findings.all.items[i], analysis->run);
    findings_finish(&findings);
    return findings;
}

struct findings diagnose_run(struct analysis *analysis, const struct run *run) {
    struct diagnosis *diagnosis = diagnosis_new();
    struct observer observer = diagnosis_observer(diagnosis);
    analysis_read(analysis, run, ANALYSE_ALL, &observer, 1);
    return diagnosis_finish(diagnosis, analysis);
}
