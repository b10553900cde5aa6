/* capture-broken: a call that a stream capture forbids. The errors after it only follow from it. */
#include "tools/diagnose/rule.h"
#include "tools/libraries/cuda/cuda.h"

struct state {
    struct quoted_call begin;   /* of the latest capture */
    struct quoted_call culprit; /* the application's call in which the first refusal since then came */
    struct quoted_call broken_begin;
    const struct function *function;
    const struct status_meaning *meaning;
    bool is_fresh; /* no refusal has come since the begin */
};

static const struct status_meaning *meaning_of(const struct call *call) {
    char *name = call_status_name(call);
    const struct status_meaning *meaning = status_meaning_by_name(call->function->signature->family, name);
    free(name);
    return meaning;
}

/* A library may swallow the refusal, and the capture is broken all the same. Asking about a capture breaks none. */
static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    if (call_traits(call) & TRAIT_BEGINS_CAPTURE && call_succeeded(call) &&
        !call_is_inside(call, TRAIT_BEGINS_CAPTURE)) {
        quoted_call_set(&state->begin, inquiry->pass->model, call);
        state->is_fresh = true;
    }
    if (!call->failed || !state->is_fresh || call_traits(call) & (TRAIT_IDLE | TRAIT_ECHOES) ||
        !(meaning_of(call)->symptoms & SYMPTOM_BREAKS_CAPTURE))
        return;
    state->is_fresh = false;
    state->meaning = meaning_of(call);
    state->function = call_outermost(call)->function;
    quoted_call_set(&state->culprit, inquiry->pass->model, call_outermost(call));
    quoted_call_free(&state->broken_begin);
    state->broken_begin = state->begin;
    state->begin = (struct quoted_call){0};
}

static void report_culprit(const struct inquiry *inquiry, const struct state *state, struct finding *finding) {
    bool is_other_thread = state->culprit.tid != state->broken_begin.tid;
    finding_title(finding, "%s%s broke the capture of a CUDA graph.", state->function->name,
                  is_other_thread ? ", called by another thread," : "");
    finding_quote(finding, &state->culprit);
    finding_quote(finding, &state->broken_begin);
    /* A framework's own thread has no line that the user could change. */
    if ((!finding->site || finding->site->is_installed) && state->broken_begin.site)
        finding->site = state->broken_begin.site;
    finding_advice(finding, "%s", state->meaning->explanation);
    if (is_other_thread)
        finding_advice(finding, "Pause that thread meanwhile, or capture with cudaStreamCaptureModeThreadLocal.");
    if (is_other_thread)
        inquiry_advise(inquiry, finding, ADVICE_CAPTURE_BY_THREAD);
    else if (state->function->traits & (TRAIT_WAIT | TRAIT_COPY))
        inquiry_advise(inquiry, finding, ADVICE_CAPTURE_WITHOUT_WAITS);
    else if (state->function->traits & TRAIT_MEMORY && cuda_allocation_kind(state->function) == ALLOCATION_PINNED)
        inquiry_advise(inquiry, finding, ADVICE_CAPTURE_WITHOUT_PINNING);
    else if (state->function->traits & (TRAIT_MEMORY | TRAIT_STARTS_LIBRARY | TRAIT_LOADS_CODE | TRAIT_BENCHMARKS))
        finding_advice(finding, "Run the same work once before the capture, so that all of its setting up is done.");
}

static void report_unseen(struct finding *finding, struct failure *sign) {
    finding_title(finding, "The capture of a CUDA graph was broken before %s, by a call that the trace does not show.",
                  sign->function->name);
    finding_cite(finding, sign);
    finding_advice(finding, "Look for a wait, an allocation or work on the default stream during the capture, in any "
                            "thread.");
}

static void report(const struct state *state, struct inquiry *inquiry, struct failure *sign) {
    int64_t since_ns = state->meaning ? state->culprit.start_ns : sign->first_ns, last_ns = since_ns;
    struct finding *finding = inquiry_report(inquiry, FINDING_CAPTURE_BROKEN, SEVERITY_WARNING);
    if (state->meaning)
        report_culprit(inquiry, state, finding);
    else
        report_unseen(finding, sign);
    for (size_t i = 0; i < inquiry->failures.all.count; i++) {
        struct failure *failure = inquiry->failures.all.items[i];
        if (failure->is_explained || failure->last_ns < since_ns ||
            !(failure->symptoms & (SYMPTOM_BREAKS_CAPTURE | SYMPTOM_CAPTURE_WAS_BROKEN | SYMPTOM_VAGUE)))
            continue;
        failure->is_explained = true;
        last_ns = failure->last_ns > last_ns ? failure->last_ns : last_ns;
        if (failure->function != state->function && !(failure->function->traits & TRAIT_ECHOES))
            finding_evidence(finding, "A consequence: %s returned %s.", failure->function->name, failure->status_name);
    }
    if (inquiry_severity_of_trouble(inquiry, last_ns) == SEVERITY_ERROR)
        finding->severity = SEVERITY_ERROR;
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    (void)run_state;
    struct failure *sign = failures_find(&inquiry->failures, SYMPTOM_CAPTURE_WAS_BROKEN);
    if (sign || (state->meaning && failures_find(&inquiry->failures, SYMPTOM_BREAKS_CAPTURE)))
        report(state, inquiry, sign);
    quoted_call_free(&state->begin);
    quoted_call_free(&state->culprit);
    quoted_call_free(&state->broken_begin);
}

const struct rule capture_rule = {
    .state_size = sizeof(struct state), .repeats = NO_REPEATS, .call = take_call, .conclude = conclude};
