/* fallback-engine: cuDNN's last resort runs an operation. Frameworks also ask it as a matter of course. */
#include "tools/diagnose/rule.h"
#include "tools/libraries/cudnn/cudnn_numbers.h"
#include "tools/views/op_view.h"

enum {
    RUNS_THAT_SHOW_USE = 10,
    MAX_LISTED = 5,
};

/* For programs whose plans cannot be followed back to a heuristic: which of the heuristics gave engines. */
struct state {
    bool others_answered;
    struct quoted_call request;
};

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    const struct signature *signature = call->function->signature;
    if (state->others_answered || signature->family != FAMILY_CUDNN || signature->key == NO_PARAMETER ||
        !call_succeeded(call))
        return;
    struct arguments arguments;
    arguments_decode(&arguments, call);
    struct span attribute = value_name(argument_value(&arguments, signature->key));
    if (span_is(attribute, "CUDNN_ATTR_ENGINEHEUR_MODE") && !state->request.text &&
        argument_integer(&arguments, "arrayOfElements", -1) == HEURISTIC_MODE_FALLBACK) {
        quoted_call_set(&state->request, inquiry->pass->model, call);
    } else if (span_is(attribute, "CUDNN_ATTR_ENGINEHEUR_RESULTS") &&
               argument_integer(&arguments, "elementCount", 1) > 0) {
        const struct object *heuristic = objects_argument(&inquiry->pass->model->objects, &arguments, "descriptor");
        state->others_answered =
            value_integer(object_attribute(heuristic, ATTR_ENGINEHEUR_MODE), -1) != HEURISTIC_MODE_FALLBACK;
    }
}

static void advise(struct finding *finding) {
    finding_advice(finding,
                   "Fallback engines are slow. Try the channels-last layout, channel counts that are multiples "
                   "of 8, or a newer cuDNN.");
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    struct finding **unproven = run_state;
    if (state->request.text && !state->others_answered && !*unproven) {
        *unproven = inquiry_report(inquiry, FINDING_FALLBACK_ENGINE, SEVERITY_NOTE);
        finding_title(*unproven, "The program asked cuDNN's fallback heuristic, and got no engine from any other.");
        finding_quote(*unproven, &state->request);
        advise(*unproven);
    }
    quoted_call_free(&state->request);
}

/* One that has beaten a regular engine in a trial is no last resort. */
static bool has_won(const struct ops *ops, const struct op *op) {
    for (size_t i = 0; op->search && i < op->search->candidates.count; i++) {
        const struct op *rival = ops_find_candidate(ops, op->search, &op->search->candidates.items[i]);
        if (rival && !rival->is_fallback && rival->calls > rival->errors && rival->calls < RUNS_THAT_SHOW_USE)
            return true;
    }
    return false;
}

static void conclude_run(void *run_state, const struct analysis *analysis, struct findings *findings) {
    struct finding *finding = NULL, *unproven = *(struct finding **)run_state;
    size_t count = 0;
    int64_t host_ns = 0, device_ns = 0;
    bool all_timed = true;
    for (size_t i = 0; i < analysis->ops.all.count; i++) {
        const struct op *op = analysis->ops.all.items[i];
        if (!op->is_fallback || (op->search && op->search->used_key != op->algorithm_key) ||
            has_won(&analysis->ops, op))
            continue;
        finding = finding ? finding : findings_add(findings, FINDING_FALLBACK_ENGINE, SEVERITY_NOTE, NULL);
        finding->severity = op->calls >= RUNS_THAT_SHOW_USE ? SEVERITY_WARNING : finding->severity;
        all_timed &= op_device_ns(op) >= 0;
        host_ns = time_clamp((__int128)host_ns + (op_host_ns(op) > 0 ? op_host_ns(op) : 0));
        device_ns = time_clamp((__int128)device_ns + op_device_ns(op));
        if (++count > MAX_LISTED)
            continue;
        struct text shape = {0};
        op_shape_add_text(&shape, &op->shape);
        finding_evidence(finding, "%s (%s) ran %s time%s with %s.", op->shape.kind, text_string(&shape),
                         unit_count((int64_t)op->calls).text, plural(op->calls),
                         op->algorithm ? op->algorithm : "an unknown engine");
        text_free(&shape);
    }
    if (!finding)
        return;
    finding_title(finding, "%zu operation%s ran on cuDNN's fallback engines, for %s of %s time.", count, plural(count),
                  unit_duration(all_timed ? device_ns : host_ns).text, all_timed ? "device" : "host");
    advise(finding);
    if (unproven)
        unproven->is_withdrawn = true;
}

const struct rule fallback_rule = {.state_size = sizeof(struct state),
                                   .run_state_size = sizeof(struct finding *),
                                   .repeats = NO_REPEATS,
                                   .call = take_call,
                                   .conclude = conclude,
                                   .conclude_run = conclude_run};
