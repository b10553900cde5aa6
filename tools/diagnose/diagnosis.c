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

/* Of one process. */
struct examination {
    struct diagnosis *diagnosis;
    struct inquiry inquiry;
    void *states[COUNT_OF(rules)];
    struct takers of_outer_repeats, of_inner_repeats;
};

struct diagnosis {
    struct takers of_calls, of_activities, of_samples;
    struct findings findings;
    struct examination examination;
    void *run_states[COUNT_OF(rules)];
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
        add_taker(&diagnosis->of_activities, i, rules[i]->activity);
        add_taker(&diagnosis->of_samples, i, rules[i]->sample);
    }
    return diagnosis;
}

static void begin_process(void *context, const struct pass *pass) {
    struct examination *examination = context;
    inquiry_begin(&examination->inquiry, pass);
    examination->of_outer_repeats.count = examination->of_inner_repeats.count = 0;
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        examination->states[i] = allocate(rules[i]->state_size + 1);
        if (rules[i]->begin)
            rules[i]->begin(examination->states[i], &examination->inquiry);
        bool takes = rules[i]->call && (!rules[i]->has_lead || rules[i]->has_lead(examination->states[i]));
        add_taker(&examination->of_outer_repeats, i, takes && rules[i]->repeats != NO_REPEATS);
        add_taker(&examination->of_inner_repeats, i, takes && rules[i]->repeats == ALL_REPEATS);
    }
}

static void take_event(void *context, const struct pass *pass, const struct trace_event *event) {
    struct examination *examination = context;
    const struct diagnosis *diagnosis = examination->diagnosis;
    (void)pass;
    if (event->kind == TRACE_BEGIN && !event->call->is_uncounted) {
        inquiry_add_call(&examination->inquiry, event->call);
        const struct takers *takers = !event->call->is_repeat || !call_succeeded(event->call) ? &diagnosis->of_calls
                                      : call_is_inside(event->call, TRAITS_DEVICE_WORK)
                                          ? &examination->of_inner_repeats
                                          : &examination->of_outer_repeats;
        for (const uint8_t *place = takers->places; place < takers->places + takers->count; place++)
            rules[*place]->call(examination->states[*place], &examination->inquiry, event->call);
    } else if (event->kind == TRACE_HOST) {
        const struct takers *takers = &diagnosis->of_samples;
        examination->inquiry.host_site = event->host.site;
        examination->inquiry.host_ns = event->time_ns;
        for (const uint8_t *place = takers->places; place < takers->places + takers->count; place++)
            rules[*place]->sample(examination->states[*place], &examination->inquiry, event->host.duration_ns);
    } else if (event->kind == TRACE_ACTIVITY) {
        const struct takers *takers = &diagnosis->of_activities;
        for (const uint8_t *place = takers->places; place < takers->places + takers->count; place++)
            rules[*place]->activity(examination->states[*place], &examination->inquiry, &event->activity);
    }
}

static void end_process(void *context, const struct pass *pass) {
    struct examination *examination = context;
    struct diagnosis *diagnosis = examination->diagnosis;
    (void)pass;
    examination->inquiry.findings = &diagnosis->findings;
    examination->inquiry.first_finding = diagnosis->findings.all.count;
    failures_finish(&examination->inquiry.failures);
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (rules[i]->conclude)
            rules[i]->conclude(examination->states[i], &examination->inquiry, diagnosis->run_states[i]);
        free(examination->states[i]);
    }
    inquiry_free(&examination->inquiry);
}

struct observer diagnosis_observer(struct diagnosis *diagnosis) {
    diagnosis->examination.diagnosis = diagnosis;
    return (struct observer){&diagnosis->examination, begin_process, take_event, end_process,
                             sizeof(struct examination)};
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
