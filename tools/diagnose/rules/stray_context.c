/* stray-context: a context takes memory on a device that the process does not work on. */
#include "tools/diagnose/rule.h"

enum {
    MAX_DEVICES = 64
};

struct context {
    struct quoted_call creation;
    uint64_t handle;
    int64_t closed_ns; /* 0 while it is open */
};

struct state {
    struct context contexts[MAX_DEVICES];
    bool shares_memory;
};

static void take_call(void *own, struct inquiry *inquiry, const struct call *call) {
    struct state *state = own;
    uint64_t traits = call_traits(call);
    if (!(traits & (TRAIT_MAKES_CONTEXT | TRAITS_END_OF_CONTEXT | TRAIT_PEER)) || !call_succeeded(call))
        return;
    struct arguments arguments;
    arguments_decode(&arguments, call);
    struct value context_argument = argument_named(&arguments, "pctx|pCtx|phCtx|ctx|hCtx");
    int64_t device = argument_integer(&arguments, "dev|device", call->device);
    struct context *context = device >= 0 && device < MAX_DEVICES ? &state->contexts[device] : NULL;
    state->shares_memory |= (traits & TRAIT_PEER) != 0;
    if (traits & TRAIT_MAKES_CONTEXT && context && (!context->creation.text || context->closed_ns)) {
        quoted_call_set(&context->creation, inquiry->pass->model, call);
        context->handle = (uint64_t)value_integer(context_argument, 0);
        context->closed_ns = 0;
    } else if (traits & (TRAIT_RELEASES_DEVICE | TRAIT_RESETS_DEVICE) && context) {
        context->closed_ns = call->end_ns;
    }
    for (size_t i = 0; traits & TRAIT_ENDS_CONTEXT && i < MAX_DEVICES; i++)
        if (state->contexts[i].handle == (uint64_t)value_integer(context_argument, -1))
            state->contexts[i].closed_ns = call->end_ns;
}

/* NULL if there was none, or if some work went to an unknown device. */
static const struct device *busiest_device(const struct inquiry *inquiry) {
    const struct devices *devices = &inquiry->pass->result->devices;
    const struct device *busiest = NULL;
    for (size_t i = 0; i < devices->all.count; i++) {
        const struct device *device = devices->all.items[i];
        if (device->work && device->index < 0)
            return NULL;
        busiest = device->work > (busiest ? busiest->work : 0) ? device : busiest;
    }
    return busiest;
}

static void conclude(void *own, struct inquiry *inquiry, void *run_state) {
    struct state *state = own;
    const struct device *busiest =
        inquiry_has_all(inquiry, CALLS_WORK | CALLS_CONTEXTS) ? busiest_device(inquiry) : NULL;
    struct finding *finding = NULL;
    (void)run_state;
    for (int i = 0; i < MAX_DEVICES; i++) {
        struct context *context = &state->contexts[i];
        const struct device *device = inquiry_device(inquiry, i);
        if (busiest && context->creation.text && !(device && device->work) &&
            (!context->closed_ns || context->closed_ns > inquiry->last_work_ns)) {
            if (!finding) {
                bool may_be_meant = state->shares_memory || (device && device->usage.allocations);
                finding =
                    inquiry_report(inquiry, FINDING_STRAY_CONTEXT, may_be_meant ? SEVERITY_NOTE : SEVERITY_WARNING);
                finding_title(finding, "A context takes memory on %s, which got no work.",
                              inquiry_device_name(inquiry, i));
                finding_evidence(finding, "The work went to %s.", inquiry_device_name(inquiry, busiest->index));
                finding_advice(finding,
                               "A new thread starts on device 0. Choose the device in each thread before its "
                               "first CUDA call, %s, or hide the others with CUDA_VISIBLE_DEVICES.",
                               inquiry_advice(inquiry, NULL, ADVICE_DEVICE_PHRASE));
            }
            finding_evidence(finding, "Thread %u made the context on %s:", context->creation.tid,
                             inquiry_device_name(inquiry, i));
            finding_quote(finding, &context->creation);
        }
        quoted_call_free(&context->creation);
    }
}

const struct rule stray_context_rule = {
    .state_size = sizeof(struct state), .repeats = NO_REPEATS, .call = take_call, .conclude = conclude};
