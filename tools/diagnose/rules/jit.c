/* jit-compile: the driver compiled PTX, because the program has no native code for this GPU. */
#include "tools/diagnose/rule.h"

static const int64_t worth_a_note = 500 * MILLISECOND, slow_without_proof = SECOND, worth_a_warning = 5 * SECOND;

struct state {
    const struct library *compiler; /* the driver loads it when it first needs it */
    int64_t total_ns, longest_ns, counted_until_ns;
    struct quoted_call longest;
};

static void begin(void *context, struct inquiry *inquiry) {
    struct state *state = context;
    state->compiler = inquiry_library(inquiry, "libnvidia-ptxjitcompiler");
}

static bool has_lead(const void *context) {
    return ((const struct state *)context)->compiler;
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    bool loaded_compiler = state->compiler && call->start_ns <= state->compiler->time_ns &&
                           state->compiler->time_ns <= call->end_ns && !(call_traits(call) & TRAIT_WAIT);
    if ((!loaded_compiler && !(call_traits(call) & TRAIT_LOADS_CODE)) || call->start_ns < state->counted_until_ns)
        return;
    state->counted_until_ns = call->end_ns;
    state->total_ns += call->end_ns - call->start_ns;
    if (call->end_ns - call->start_ns > state->longest_ns) {
        state->longest_ns = call->end_ns - call->start_ns;
        quoted_call_set(&state->longest, inquiry->pass->model, call);
    }
}

static void report(const struct state *state, struct inquiry *inquiry) {
    const char *cache_off = inquiry_variable(inquiry, "CUDA_CACHE_DISABLE");
    bool warns = state->compiler && state->total_ns >= worth_a_warning;
    struct finding *finding = inquiry_report(inquiry, FINDING_JIT_COMPILE, warns ? SEVERITY_WARNING : SEVERITY_NOTE);
    finding_title(finding, "%s %swent to compiling PTX for %s.", unit_duration(state->total_ns).text,
                  state->compiler ? "" : "likely ", inquiry_device_name(inquiry, state->longest.device));
    finding_quote(finding, &state->longest);
    if (state->compiler)
        finding_evidence(finding, "The driver loaded its compiler, %s.", state->compiler->path);
    if (cache_off && strcmp(cache_off, "1") == 0)
        finding_evidence(finding, "CUDA_CACHE_DISABLE=1 makes it compile again in every run.");
    finding_advice(finding,
                   "Use a build that has native code for this GPU. Until then, let the driver keep what it compiles:");
    finding_command(finding, "export CUDA_CACHE_DISABLE=0 CUDA_CACHE_MAXSIZE=4294967296");
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    (void)run_state;
    if (state->compiler ? state->total_ns >= worth_a_note : state->total_ns >= slow_without_proof)
        report(state, inquiry);
    quoted_call_free(&state->longest);
}

const struct rule jit_rule = {
    .state_size = sizeof(struct state), .begin = begin, .has_lead = has_lead, .call = take_call, .conclude = conclude};
