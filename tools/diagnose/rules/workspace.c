/* huge-workspace: an algorithm needs far more scratch memory than its tensors take, or more than there is. */
#include "tools/analysis/request.h"
#include "tools/diagnose/rule.h"
#include "tools/libraries/cudnn/cudnn.h"
#include "tools/views/op_view.h"

enum {
    TIMES_THE_TENSORS = 4,
    RUNS_OF_A_TRIAL = 20,
};

static const int64_t huge = GIB, worth_remembering = 64 * MIB;

/* The latest answer that named a large workspace. Frameworks ask about algorithms that they never use. */
struct state {
    const struct kind *kind; /* of the query, or NULL */
    char *operation, *algorithm;
    int64_t bytes, tensor_bytes;
    struct quoted_call query;
    struct failure *refusal; /* of an allocation of that size */
    int64_t refusal_ns;
    bool was_allocated, is_latest;
};

static bool dwarfs(int64_t workspace, int64_t tensors) {
    return workspace > huge && workspace / TIMES_THE_TENSORS >= tensors;
}

static char *operation_name(const struct op_shape *shape) {
    struct text text = {0};
    text_format(&text, "%s (", shape->kind);
    op_shape_add_text(&text, shape);
    text_add_char(&text, ')');
    return text_take(&text);
}

static void take_draft(struct state *state, const struct op_draft *draft) {
    free(state->operation);
    free(state->algorithm);
    state->operation = operation_name(&draft->shape);
    state->algorithm = string_copy(*draft->algorithm ? draft->algorithm : "its algorithm");
    state->bytes = draft->workspace_required;
    state->tensor_bytes = draft->shape.tensor_bytes;
    state->refusal = NULL;
    state->was_allocated = false;
    state->kind = NULL;
}

static void take_query(struct state *state, const struct inquiry *inquiry, const struct op_rule *rule,
                       const struct call *call) {
    struct arguments arguments;
    struct op_draft draft;
    /* A repeat has no answer, but it is that of the earlier query of its kind. */
    if (call->is_stated) {
        state->is_latest = state->operation && call->kind == state->kind;
        return;
    }
    arguments_decode(&arguments, call);
    op_draft_init(&draft, rule->kind);
    rule->describe(&draft, &inquiry->pass->model->objects, &arguments);
    state->is_latest = draft.workspace_required >= worth_remembering;
    if (state->is_latest) {
        take_draft(state, &draft);
        state->kind = call->kind;
        quoted_call_set(&state->query, inquiry->pass->model, call);
    }
}

/* A plan's workspace is read as an attribute. */
static void take_attribute(struct state *state, const struct inquiry *inquiry, const struct call *call) {
    struct arguments arguments;
    arguments_decode(&arguments, call);
    if (!span_is(value_name(argument_named(&arguments, "attributeName")), "CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE"))
        return;
    int64_t bytes = argument_integer(&arguments, "arrayOfElements", -1);
    state->is_latest = bytes >= worth_remembering;
    if (!state->is_latest)
        return;
    struct op_draft draft;
    op_draft_init(&draft, "graph");
    describe_plan(&draft, objects_argument(&inquiry->pass->model->objects, &arguments, "descriptor"));
    draft.workspace_required = bytes;
    take_draft(state, &draft);
    quoted_call_set(&state->query, inquiry->pass->model, call);
}

/* Allocators round up, by 2 MiB or so. */
static void take_allocation(struct state *state, const struct inquiry *inquiry, const struct call *call) {
    struct arguments arguments;
    arguments_decode(&arguments, call);
    int64_t bytes = request_decode(&inquiry->pass->model->objects, &arguments).bytes;
    if (bytes < state->bytes || bytes - state->bytes > state->bytes / 32)
        return;
    state->refusal = failures_of_call(&inquiry->failures, call);
    state->refusal_ns = call->start_ns;
    state->was_allocated = call_succeeded(call);
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    const struct op_rule *rule = &inquiry->pass->ops->rules[call->function->index];
    const struct signature *signature = call->function->signature;
    if (call->depth)
        return;
    if (rule->purpose == PURPOSE_WORKSPACE && call_succeeded(call))
        take_query(state, inquiry, rule, call);
    else if (signature->role == ROLE_GET && signature->family == FAMILY_CUDNN && call_succeeded(call))
        take_attribute(state, inquiry, call);
    else if (state->operation && signature->traits & TRAIT_MEMORY && signature->role == ROLE_CREATE)
        take_allocation(state, inquiry, call);
    else if (rule->purpose == PURPOSE_EXECUTE)
        state->is_latest = false;
}

static void describe(struct finding *finding, int64_t tensor_bytes) {
    if (tensor_bytes >= 0)
        finding_evidence(finding, "The operation's own tensors take %s.", unit_bytes(tensor_bytes).text);
    finding_advice(finding, "Choose an algorithm that needs less, or limit the workspace, here to 1 GiB:");
    finding_command(finding, "export CUDNN_CONV_WSCAP_DBG=1024 TF_CUDNN_WORKSPACE_LIMIT_IN_MB=1024");
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    (void)run_state;
    bool was_refused = state->refusal && state->refusal->symptoms & SYMPTOM_NO_MEMORY;
    if (was_refused || (state->is_latest && dwarfs(state->bytes, state->tensor_bytes))) {
        struct finding *finding = inquiry_report(inquiry, FINDING_HUGE_WORKSPACE,
                                                 was_refused ? inquiry_severity_of_trouble(inquiry, state->refusal_ns)
                                                 : state->was_allocated ? SEVERITY_WARNING
                                                                        : SEVERITY_NOTE);
        finding_title(finding, "%s needs a workspace of %s with %s%s.", state->operation, unit_bytes(state->bytes).text,
                      state->algorithm, was_refused ? ", which could not be allocated" : "");
        finding_quote(finding, &state->query);
        if (was_refused)
            finding_quote(finding, &state->refusal->call);
        describe(finding, state->tensor_bytes);
    }
    free(state->operation);
    free(state->algorithm);
    quoted_call_free(&state->query);
}

static void conclude_run(void *run_state, const struct analysis *analysis, struct findings *findings) {
    const struct op *worst = NULL;
    size_t count = 0;
    (void)run_state;
    for (size_t i = 0; i < analysis->ops.all.count; i++) {
        const struct op *op = analysis->ops.all.items[i];
        bool lost_a_trial = op->search && op->search->used_key != op->algorithm_key && op->calls <= RUNS_OF_A_TRIAL;
        if (!dwarfs(op_workspace(op), op->shape.tensor_bytes) || lost_a_trial)
            continue;
        count++;
        worst = !worst || op_workspace(op) > op_workspace(worst) ? op : worst;
    }
    if (!worst)
        return;
    /* Some programs offer one large buffer to every call, whatever each needs. */
    bool is_needed = worst->workspace_required >= 0;
    struct finding *finding =
        findings_add(findings, FINDING_HUGE_WORKSPACE, is_needed ? SEVERITY_WARNING : SEVERITY_NOTE, NULL);
    char *operation = operation_name(&worst->shape);
    finding_title(finding, "%s %s a workspace of %s with %s.", operation, is_needed ? "needs" : "is given",
                  unit_bytes(op_workspace(worst)).text, worst->algorithm ? worst->algorithm : "its algorithm");
    finding_evidence(finding, "%s ran it %s time%s, first as call %s.", worst->function,
                     unit_count((int64_t)worst->calls).text, plural(worst->calls), unit_id(worst->first_id).text);
    if (count > 1)
        finding_evidence(finding, "%zu operations have such workspaces: see `gputrace ops --sort workspace`.", count);
    describe(finding, worst->shape.tensor_bytes);
    free(operation);
}

const struct rule workspace_rule = {.state_size = sizeof(struct state),
                                    .repeats = OUTER_REPEATS,
                                    .call = take_call,
                                    .conclude = conclude,
                                    .conclude_run = conclude_run};
