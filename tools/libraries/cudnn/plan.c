#include "tools/libraries/cudnn/plan.h"

#include "common/varint.h"
#include "tools/libraries/cudnn/cudnn_numbers.h"

struct value backend_type(const struct object *object) {
    if (!object || !object->creation)
        return (struct value){0};
    struct arguments arguments;
    arguments_decode(&arguments, &object->creation->call);
    return argument_named(&arguments, "descriptorType");
}

bool backend_is_set(const struct object *object) {
    return object_setting(object, "cudnnBackend");
}

bool backend_is_final(const struct object *object) {
    return object_setting(object, "cudnnBackendFinalize");
}

/* A descriptor that a getter filled in stands for an attribute of the getter's subject. */
static const struct object *original(const struct object *object) {
    const struct object *source = object_source(object);
    const struct object *found =
        source ? object_attribute_child(original(source), object->filling->key, object->filling_element) : NULL;
    return found ? original(found) : object;
}

static void read_configuration(struct plan *plan, const struct object *configuration) {
    const struct object *engine = original(object_attribute_child(configuration, ATTR_ENGINECFG_ENGINE, 0));
    const struct object *heuristic = object_source(engine ? object_source(engine) : configuration);
    plan->graph = object_attribute_child(engine, ATTR_ENGINE_OPERATION_GRAPH, 0);
    plan->engine = value_integer(object_attribute(engine, ATTR_ENGINE_GLOBAL_INDEX), -1);
    if (!plan->graph) {
        plan->graph = object_attribute_child(heuristic, ATTR_ENGINEHEUR_OPERATION_GRAPH, 0);
        plan->heuristic_mode = value_integer(object_attribute(heuristic, ATTR_ENGINEHEUR_MODE), -1);
    }
    const struct object *choice;
    while (plan->knob_count < MAX_KNOBS &&
           (choice = object_attribute_child(configuration, ATTR_ENGINECFG_KNOB_CHOICES, plan->knob_count)))
        plan->knobs[plan->knob_count++] = (struct knob){
            value_integer(object_attribute(choice, ATTR_KNOB_CHOICE_KNOB_TYPE), -1),
            value_integer(object_attribute(choice, ATTR_KNOB_CHOICE_KNOB_VALUE), -1),
        };
}

/* What the shim asked cuDNN once the plan was final. */
static void read_report(struct plan *plan, struct payload report) {
    const uint8_t *at = report.bytes, *end = at + report.size;
    uint64_t handle, engine, workspace, type, value;
    varint_take(&at, end, &handle);
    varint_take(&at, end, &engine);
    varint_take(&at, end, &workspace);
    plan->workspace = (int64_t)(workspace - 1) < 0 ? -1 : (int64_t)(workspace - 1);
    if ((int64_t)(engine - 1) < 0)
        return;
    plan->engine = (int64_t)(engine - 1);
    if (at < end)
        plan->knob_count = 0;
    while (plan->knob_count < MAX_KNOBS && varint_take(&at, end, &type) && varint_take(&at, end, &value))
        plan->knobs[plan->knob_count++] = (struct knob){(int64_t)type, (int64_t)value};
}

static int compare_knobs(const void *a, const void *b) {
    return COMPARE(((const struct knob *)a)->type, ((const struct knob *)b)->type);
}

void plan_decode(struct plan *plan, const struct object *object) {
    *plan = (struct plan){.engine = -1, .workspace = -1, .heuristic_mode = -1};
    read_configuration(plan, original(object_attribute_child(object, ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 0)));
    const struct record *finalisation = object_setting(object, "cudnnBackendFinalize");
    if (finalisation && finalisation->call.plan.size)
        read_report(plan, finalisation->call.plan);
    qsort(plan->knobs, plan->knob_count, sizeof *plan->knobs, compare_knobs);
}

void plan_add_tag(struct text *text, const struct plan *plan) {
    text_add(text, "eng");
    text_add_signed(text, plan->engine);
    for (size_t i = 0; i < plan->knob_count; i++) {
        text_add(text, "_k");
        text_add_signed(text, plan->knobs[i].type);
        text_add_char(text, '=');
        text_add_signed(text, plan->knobs[i].value);
    }
}
