#include "tools/repro/backend.h"

#include "tools/base/pattern.h"
#include "tools/libraries/cudnn/cudnn_numbers.h"
#include "tools/libraries/cudnn/plan.h"
#include "tools/repro/values.h"

#include <inttypes.h>

enum {
    MOST_SLOTS = 1 << 16
};

bool backend_is_finished_plan(const struct object *object) {
    return value_integer(backend_type(object), -1) == BACKEND_EXECUTION_PLAN && !object->destruction &&
           backend_is_final(object);
}

static const char *create(struct program *program, const char *wish, const char *type) {
    const char *name = program_name(program, span_of(wish));
    program_paragraph(program);
    program_line(program, "cudnnBackendDescriptor_t %s;", name);
    program_check(program, "cudnnBackendCreateDescriptor(CUDNN_BACKEND_%s_DESCRIPTOR, &%s)", type, name);
    return name;
}

static const char *setting_call(struct program *program, const char *name, const char *attribute, const char *type,
                                size_t count, const char *value) {
    return program_string(program, "cudnnBackendSetAttribute(%s, CUDNN_ATTR_%s, CUDNN_TYPE_%s, %zu, %s)", name,
                          attribute, type, count, value);
}

static void set(struct program *program, const char *name, const char *attribute, const char *type, const char *value) {
    program_check(program, "%s", setting_call(program, name, attribute, type, 1, value));
}

static const char *integer(struct program *program, int64_t number) {
    return program_string(program, "&(int64_t){%" PRId64 "}", number);
}

static const char *make_knob(struct program *program, const struct function *function, struct knob knob) {
    const struct type *types = catalog_type(function->catalog, span_of("cudnnBackendKnobType_t"), function->version);
    struct value type = {
        .kind = VALUE_NAMED, .size = sizeof(int), .type = types, .bits = (uint64_t)knob.type, .count = 1};
    if (value_is_struct(type))
        type.type = NULL;
    const char *name = create(program, "knob", "KNOB_CHOICE");
    set(program, name, "KNOB_CHOICE_KNOB_TYPE", "KNOB_TYPE",
        program_string(program, "&(cudnnBackendKnobType_t){%s}", value_expression(program, type)));
    set(program, name, "KNOB_CHOICE_KNOB_VALUE", "INT64", integer(program, knob.value));
    program_check(program, "cudnnBackendFinalize(%s)", name);
    return name;
}

const struct object *backend_pinned_graph(const struct object *object, const struct record *setting) {
    if (setting != object_attribute_record(object, ATTR_EXECUTION_PLAN_ENGINE_CONFIG) ||
        value_integer(backend_type(object), -1) != BACKEND_EXECUTION_PLAN)
        return NULL;
    const struct object *traced = object_attribute_child(object, ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 0);
    struct plan plan;
    plan_decode(&plan, object);
    return traced && traced->filling && plan.engine >= 0 ? plan.graph : NULL;
}

const char *backend_pinned_setting(struct program *program, const struct object *object, const struct record *setting,
                                   const char *name, const char *graph) {
    struct plan plan;
    plan_decode(&plan, object);
    const char *engine = create(program, "engine", "ENGINE");
    set(program, engine, "ENGINE_OPERATION_GRAPH", "BACKEND_DESCRIPTOR", program_string(program, "&%s", graph));
    set(program, engine, "ENGINE_GLOBAL_INDEX", "INT64", integer(program, plan.engine));
    program_check(program, "cudnnBackendFinalize(%s)", engine);
    const char *knobs = "";
    for (size_t i = 0; i < plan.knob_count; i++)
        knobs = program_string(program, "%s%s%s", knobs, i ? ", " : "",
                               make_knob(program, setting->call.function, plan.knobs[i]));
    const char *config = create(program, "engine_config", "ENGINECFG");
    set(program, config, "ENGINECFG_ENGINE", "BACKEND_DESCRIPTOR", program_string(program, "&%s", engine));
    if (plan.knob_count)
        program_check(program, "%s",
                      setting_call(program, config, "ENGINECFG_KNOB_CHOICES", "BACKEND_DESCRIPTOR", plan.knob_count,
                                   program_string(program, "(void *[]){%s}", knobs)));
    program_check(program, "cudnnBackendFinalize(%s)", config);
    program_note(program, "The engine's index and knobs are the traced ones. Another cuDNN or GPU may refuse them.");
    return setting_call(program, name, "EXECUTION_PLAN_ENGINE_CONFIG", "BACKEND_DESCRIPTOR", 1,
                        program_string(program, "&%s", config));
}

static const char *make_slots(struct program *program, const char *type, int64_t count) {
    const char *name = program_name(program, span_of("answers"));
    if (count > MOST_SLOTS)
        program_refuse(program, "it asks for an absurd number of descriptors");
    program_line(program, "cudnnBackendDescriptor_t %s[%" PRId64 "];", name, count > 0 ? count : 1);
    program_line(program, "for (int i = 0; i < %" PRId64 "; i++)", count);
    program->helpers |= HELPER_CHECK;
    program_line(program, "    CHECK(cudnnBackendCreateDescriptor(%s, &%s[i]));", type, name);
    return name;
}

void backend_fill(struct program *program, const struct object *object, const char *name, const char *source) {
    struct arguments arguments;
    arguments_decode(&arguments, &object->filling->call);
    const char *answers = program_string(program, "&%s", name);
    if (object->filling_element) {
        answers = make_slots(program, value_expression(program, backend_type(object)), object->filling_element + 1);
        program_line(program, "%s[%d] = %s;", answers, object->filling_element, name);
    }
    program_check(program, "cudnnBackendGetAttribute(%s, %s, CUDNN_TYPE_BACKEND_DESCRIPTOR, %d, &(int64_t){0}, %s)",
                  source, value_expression(program, argument_value(&arguments, arguments.signature->key)),
                  object->filling_element + 1, answers);
}

const char *backend_answer_slots(struct program *program, const struct arguments *arguments, int64_t count) {
    static const struct {
        const char *attributes, *type;
    } types[] = {
        {"*_@(ENGINEHEUR_RESULTS|ENGINE_CONFIG)", "ENGINECFG"},
        {"*_ENGINECFG_ENGINE", "ENGINE"},
        {"*_KNOB_CHOICES", "KNOB_CHOICE"},
        {"*_ENGINE_KNOB_INFO", "KNOB_INFO"},
        {"*_OPERATION_GRAPH", "OPERATIONGRAPH"},
    };
    struct span attribute = value_name(argument_value(arguments, arguments->signature->key));
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (span_matches(attribute, types[i].attributes))
            return make_slots(program, program_string(program, "CUDNN_BACKEND_%s_DESCRIPTOR", types[i].type), count);
    program_refuse(program, "the trace does not show which descriptors were passed for the answer");
    return "NULL";
}
