#include "tools/export/slice_arguments.h"

#include "tools/views/call_view.h"
#include "tools/views/op_view.h"

/* Adds what the scratch holds, and empties it. */
static void add_scratch(struct perfetto *perfetto, struct span name, struct json *scratch) {
    perfetto_text(perfetto, name, text_span(&scratch->text));
    scratch->text.length = 0;
    scratch->after_value = false;
}

static void describe_op(struct perfetto *perfetto, struct json *scratch, const struct op *op) {
    if (!op)
        return;
    perfetto_text(perfetto, span_of("operation"), span_of(op->shape.kind));
    op_shape_add_text(&scratch->text, &op->shape);
    add_scratch(perfetto, span_of("shape"), scratch);
    if (op->algorithm)
        perfetto_text(perfetto, span_of("algorithm"), span_of(op->algorithm));
}

static void describe_site(struct perfetto *perfetto, const struct stack *stack, uint32_t number) {
    if (stack)
        perfetto_text(perfetto, span_of("site"), span_of(stack->site->label));
    if (stack && number & SITE_BACKWARD)
        perfetto_text(perfetto, span_of("pass"), span_of("backward"));
}

void slice_describe_call(struct perfetto *perfetto, struct json *scratch, const struct pass *pass,
                         const struct call *call) {
    struct arguments arguments;
    arguments_decode(&arguments, call);
    perfetto_number(perfetto, "call_id", (int64_t)call->id);
    describe_site(perfetto, call_stack(call), call->site);
    if (call->outcome != CALL_RETURNED)
        perfetto_text(perfetto, span_of("outcome"), span_of(call_outcome_name(call)));
    if (call_traits(call) & (TRAIT_COMPUTE | TRAIT_COLLECTIVE))
        describe_op(perfetto, scratch, op_tracker_find(pass->ops, call->lane, call->serial));
    for (int i = 0; i < arguments.signature->parameter_count; i++) {
        call_write_argument(scratch, pass->model, &arguments, i);
        add_scratch(perfetto, arguments.signature->parameters[i].name, scratch);
    }
}

static void describe_size(struct perfetto *perfetto, struct json *scratch, const char *name, const uint32_t *size) {
    text_format(&scratch->text, "%u×%u×%u", size[0], size[1], size[2]);
    add_scratch(perfetto, span_of(name), scratch);
}

void slice_describe_activity(struct perfetto *perfetto, struct json *scratch, const struct activity *activity,
                             const struct attribution *attribution) {
    if (attribution->call_id)
        perfetto_number(perfetto, "launched_by", (int64_t)attribution->call_id);
    describe_site(perfetto, attribution->launcher.stack, attribution->launcher.site);
    if (activity->source == SOURCE_ESTIMATE)
        perfetto_text(perfetto, span_of("duration"), span_of("an estimate"));
    describe_op(perfetto, scratch, attribution->launcher.op);
    if (geometry_is_known(&attribution->geometry)) {
        describe_size(perfetto, scratch, "grid", attribution->geometry.grid);
        describe_size(perfetto, scratch, "block", attribution->geometry.block);
    }
    if (activity->bytes)
        perfetto_number(perfetto, "bytes", (int64_t)activity->bytes);
}
