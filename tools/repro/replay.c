#include "tools/repro/replay.h"

#include "tools/base/pattern.h"
#include "tools/libraries/module.h"
#include "tools/repro/backend.h"
#include "tools/repro/buffers.h"
#include "tools/repro/object_name.h"
#include "tools/state/attribute.h"

#include <inttypes.h>

static const char *handle_expression(struct replay *replay, int index, size_t element, uint64_t handle);

static bool uses_cxx_types(const struct signature *signature) {
    for (int i = 0; i < signature->parameter_count; i++)
        if (span_matches(signature->parameters[i].c_type, "?(const )__@(half|nv_bfloat16)*"))
            return true;
    return false;
}

static void add_prototype(struct program *program, const struct signature *signature) {
    struct text line = {0};
    text_format(&line, "%s %.*s(", program_type(program, signature->result_c_type), SPAN(signature->name));
    for (int i = 0; i < signature->parameter_count; i++)
        text_format(&line, "%s%s", i ? ", " : "", program_type(program, signature->parameters[i].c_type));
    text_add(&line, ");");
    text_add(&program->prototypes, "\n/* The header declares this one for C++ only. */\n");
    c_add_wrapped(&program->prototypes, text_span(&line), ", ", "    ");
    text_free(&line);
}

static const char *use_function(struct program *program, const struct signature *signature) {
    struct span name = signature->name;
    const struct library_module *module = module_of(signature->family);
    const char *refusal = function_text_find(module->refusals, name);
    const char *header = function_text_find(module->more_headers, name);
    program->more_header = header ? header : program->more_header;
    if (refusal)
        program_refuse(program, "%s", refusal);
    if (!c_is_function(name) || !module->reproducible)
        program_refuse(program, "%.*s is not a public function that a reproducer can call", SPAN(name));
    if (span_matches(name, "*_pt@(sz|ds)")) {
        name.length -= strlen("_ptsz");
        program->has_per_thread_stream = true;
    }
    if (uses_cxx_types(signature))
        add_prototype(program, signature);
    program->families |= 1U << signature->family;
    return program_string(program, "%.*s", SPAN(name));
}

void replay_prepare(struct replay *replay, const struct call *call) {
    struct program *program = replay->program;
    replay->handle_expression = handle_expression;
    arguments_decode(&replay->arguments, call);
    replay->function = use_function(program, replay->arguments.signature);
    if (!arguments_are_own(&replay->arguments))
        program_refuse(program, "the trace lacks the arguments of %s", call->function->name);
    buffers_add(program, &replay->arguments);
    /* Objects first, so that the buffers and outputs are declared next to the call. */
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < replay->arguments.signature->parameter_count; i++) {
            const struct parameter *parameter = &replay->arguments.signature->parameters[i];
            bool is_object = parameter->type.kind == VALUE_HANDLE && parameter->access != ACCESS_OUT;
            if (is_object == !pass && !replay->expressions[i])
                replay->expressions[i] = program->refusal ? "" : argument_expression(replay, i);
        }
    }
    /* Last, or a later object would take the freed memory. */
    for (size_t i = 0; i < replay->destroyed.count; i++) {
        const struct object *object = replay->destroyed.items[i];
        struct variable *variable = replay_object(program, object, span_of(""));
        if (!variable->is_destroyed) {
            variable->is_destroyed = true;
            program_line(program, "/* The traced program destroyed %s, and then used it. */", variable->name);
            replay_record(program, object->destruction, variable->name);
        }
    }
    free(replay->destroyed.items);
}

const char *replay_expression(const struct replay *replay) {
    struct text text = {0};
    text_format(&text, "%s(", replay->function);
    for (int i = 0; i < replay->arguments.signature->parameter_count; i++)
        text_format(&text, "%s%s", i ? ", " : "", replay->expressions[i]);
    text_add(&text, ")");
    return *VECTOR_PUSH(replay->program->strings) = text_take(&text);
}

static const char *prepare_record(struct program *program, const struct record *record, const char *subject) {
    struct replay replay = {.program = program, .record = record, .subject = subject};
    replay_prepare(&replay, &record->call);
    return replay_expression(&replay);
}

void replay_record(struct program *program, const struct record *record, const char *subject) {
    program_check(program, "%s", prepare_record(program, record, subject));
}

void replay_stage(struct program *program, const struct record *record) {
    struct replay replay = {.program = program, .record = record};
    replay_prepare(&replay, &record->call);
    program_check(program, "%s", replay_expression(&replay));
    for (int i = 0; i < replay.arguments.signature->parameter_count; i++) {
        const struct parameter *parameter = &replay.arguments.signature->parameters[i];
        if (parameter->access == ACCESS_OUT && replay.expressions[i][0] == '&')
            map_put(&program->answers, map_key(parameter->name), (void *)(replay.expressions[i] + 1));
    }
}

/* A library handle or a stream is made once. A descriptor is made once for each state in which something used it. */
static uint64_t key_of(const struct object *object, const struct parameter *made_as) {
    struct {
        uint64_t serial;
        const void *filling, *setting;
    } state = {object->serial, NULL, NULL};
    if (parameter_is_descriptor(made_as)) {
        state.filling = object->filling;
        state.setting = object->settings.count ? object->settings.items[object->settings.count - 1] : NULL;
    }
    return map_key((struct span){(const char *)&state, sizeof state});
}

static void declare(struct program *program, const struct parameter *made_as, const char *name) {
    const char *type = program_type(program, parameter_base_type(made_as));
    if (made_as->access == ACCESS_OUT)
        program_line(program, "%s %s;", type, name);
    else if (name_matches(type, "cublasLt*_t"))
        program_line(program, "%s %s = &(%.*sOpaque_t){{0}};", type, name, (int)strlen(type) - 2, type);
    else
        program_refuse(program, "a %s cannot be made again", type);
}

static const char *prepare_setting(struct program *program, const struct object *object, const struct record *setting,
                                   const char *name) {
    const struct object *graph = backend_pinned_graph(object, setting);
    if (!graph)
        return prepare_record(program, setting, name);
    return backend_pinned_setting(program, object, setting, name,
                                  replay_object(program, graph, span_of("graph"))->name);
}

static const char *prepare_filling(struct program *program, const struct object *object) {
    const struct object *source = object_source(object);
    if (source)
        return replay_object(program, source, span_of("source"))->name;
    program_refuse(program, "the trace lacks the descriptor that %s was asked about",
                   object->filling->call.function->name);
    return NULL;
}

/* The calls come out of order here: all that they depend on is written first, so that one object reads as a whole. */
static void build(struct program *program, const struct object *object, const struct parameter *made_as,
                  const char *name) {
    VECTOR(const char *) calls = {0};
    const char *place = made_as->access == ACCESS_OUT ? program_string(program, "&%s", name) : name;
    *VECTOR_PUSH(calls) = prepare_record(program, object->creation, place);
    for (size_t i = 0; i < object->settings.count && !program->refusal; i++)
        *VECTOR_PUSH(calls) = prepare_setting(program, object, object->settings.items[i], name);
    const char *source = object->filling ? prepare_filling(program, object) : NULL;
    program_paragraph(program);
    declare(program, made_as, name);
    for (size_t i = 0; i < calls.count; i++) {
        program_check(program, "%s", calls.items[i]);
        if (!i && source)
            backend_fill(program, object, name, source);
    }
    program_paragraph(program);
    free(calls.items);
}

static int64_t last_set_ns(const struct object *object) {
    return object->settings.count ? object->settings.items[object->settings.count - 1]->call.start_ns : INT64_MIN;
}

/* Gives an object that is made only once the settings that came after its first use. */
static void catch_up(struct program *program, const struct object *object, struct variable *variable) {
    int64_t since_ns = variable->set_until_ns;
    if (last_set_ns(object) <= since_ns)
        return;
    variable->set_until_ns = last_set_ns(object);
    for (size_t i = 0; i < object->settings.count; i++) {
        program->changed = variable->name;
        if (object->settings.items[i]->call.start_ns > since_ns)
            replay_record(program, object->settings.items[i], variable->name);
    }
    program->changed = NULL;
}

struct variable *replay_object(struct program *program, const struct object *object, struct span name) {
    static struct variable refused = {.name = "NULL", .is_destroyed = true};
    if (!object->creation)
        program_refuse(program, "the trace lacks the creation of %.*s (0x%" PRIx64 ")", SPAN(name), object->handle);
    if (!object->creation || program->refusal)
        return &refused;
    const struct signature *maker = object->creation->call.function->signature;
    const struct parameter *made_as = &maker->parameters[maker->subject];
    uint64_t key = key_of(object, made_as);
    struct variable *variable = map_get(&program->variables, key);
    if (variable) {
        catch_up(program, object, variable);
        return variable;
    }
    map_put(&program->variables, key, variable = allocate(sizeof *variable));
    variable->name = program_name(program, object_name(program, object, name));
    variable->set_until_ns = last_set_ns(object);
    build(program, object, made_as, variable->name);
    if (backend_is_finished_plan(object))
        program->plan = variable->name;
    return variable;
}

static const char *unknown_stream(struct program *program, uint64_t handle) {
    if (address_is_wild(handle))
        return program_string(program, "(cudaStream_t)0x%" PRIx64, handle);
    const char *name = program_name(program, span_of("stream"));
    program->families |= 1U << FAMILY_RUNTIME;
    program_note(program, "The trace lacks the creation of a stream, so a new one stands in for it.");
    program_line(program, "cudaStream_t %s;", name);
    program_check(program, "cudaStreamCreate(&%s)", name);
    return name;
}

static const char *unknown_handle(struct replay *replay, struct parameter parameter, uint64_t handle) {
    struct program *program = replay->program;
    const struct call *cause;
    if (parameter.selector >= 0)
        parameter.c_type = span_of("cudnnBackendDescriptor_t");
    struct span type = parameter_base_type(&parameter);
    if (span_matches(type, "@(cudaStream_t|CUstream)"))
        return unknown_stream(program, handle);
    if (parameter.type.size == sizeof(uint32_t)) {
        program_refuse(program, "the trace does not show how %.*s (%d) was made", SPAN(parameter.name), (int)handle);
        return "0";
    }
    if (!address_is_wild(handle) &&
        handle_judge(program->objects, &parameter, handle, NULL, replay->record ? NULL : replay->arguments.call,
                     &cause) == HANDLE_UNKNOWABLE)
        program_refuse(program, "the trace does not show how %.*s (0x%" PRIx64 ") was made", SPAN(parameter.name),
                       handle);
    program_note(program, "%.*s was never created. It is passed as it was: 0x%" PRIx64 ".%s", SPAN(parameter.name),
                 handle, address_is_wild(handle) ? "" : " What lay at that address is not captured.");
    return program_string(program, "(%s)0x%" PRIx64, program_type(program, type), handle);
}

static const char *handle_expression(struct replay *replay, int index, size_t element, uint64_t handle) {
    struct program *program = replay->program;
    const struct parameter *parameter = &replay->arguments.signature->parameters[index];
    const struct object *object = replay->record ? record_child(replay->record, index, element)
                                                 : objects_named(program->objects, &replay->arguments, index, element);
    if (!handle)
        return "NULL";
    if (!object || (!object->creation && (address_is_wild(handle) || !parameter_is_descriptor(parameter))))
        return unknown_handle(replay, *parameter, handle);
    if (object->destruction && objects_may_be_remade(program->objects, object, INT64_MAX))
        program_refuse(program,
                       "the trace has gaps, and does not show whether %.*s was made again after its destruction",
                       SPAN(parameter->name));
    if (object->destruction)
        *VECTOR_PUSH(replay->destroyed) = object;
    const char *name = replay_object(program, object, parameter->name)->name;
    if (!object->creation || parameter->selector >= 0)
        return name;
    const struct signature *maker = object->creation->call.function->signature;
    struct span type = parameter_base_type(parameter);
    bool is_same_type = span_equals(type, parameter_base_type(&maker->parameters[maker->subject]));
    return is_same_type ? name : program_string(program, "(%s)%s", program_type(program, type), name);
}
