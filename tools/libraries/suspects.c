#include "tools/libraries/suspects.h"

#include "tools/libraries/module.h"
#include "tools/state/attribute.h"

#include <inttypes.h>

static bool may_be_null(const struct call *call, const char *parameter) {
    const struct optional_parameters *optional = module_of(call->function->signature->family)->optional;
    for (; optional && optional->functions; optional++)
        if (name_matches(call->function->name, optional->functions) && name_matches(parameter, optional->parameters))
            return true;
    return false;
}

static bool accuse(struct suspect *suspect, enum suspicion kind, char *reason) {
    suspect->kind = kind;
    suspect->reason = reason;
    return true;
}

static char *because_of(const char *what, const struct call *cause) {
    return cause->id ? string_format("%s %s (call %" PRIu64 ")", what, cause->function->name, cause->id)
                     : string_format("%s %s", what, cause->function->name);
}

static bool judge_live(struct suspect *suspect, const struct objects *objects, const struct call *call,
                       const struct object *object) {
    const struct signature *signature = call->function->signature, *maker = object->creation->call.function->signature;
    const struct parameter *parameter = &signature->parameters[suspect->parameter];
    struct span wanted = parameter_base_type(parameter), made = parameter_base_type(&maker->parameters[maker->subject]);
    const char *distinct_types = module_of(signature->family)->distinct_types;
    bool is_distinct = distinct_types && span_matches(wanted, distinct_types);
    /* The address may have been freed, and given to one of the right type, by calls that the trace lacks. */
    if (is_distinct && !span_equals(wanted, made) &&
        !process_may_lack_for(objects->process, CALLS_CREATIONS, parameter, object->creation->call.start_ns,
                              call->start_ns))
        return accuse(
            suspect, SUSPECT_WRONG_TYPE,
            string_format("is a %.*s, not a %.*s", (int)made.length, made.text, (int)wanted.length, wanted.text));
    /* Some getters, and some setters of two descriptors, fill in one that is still empty. */
    bool is_read = span_starts(parameter->c_type, "const ") || call_traits(call) & TRAIT_COMPUTE;
    if (is_distinct && is_read && parameter_is_descriptor(parameter) && !object->settings.count && !object->filling &&
        !process_may_lack_for(objects->process, CALLS_SETTINGS, parameter, object->creation->call.start_ns,
                              call->start_ns))
        return accuse(suspect, SUSPECT_NEVER_SET, because_of("was never set after", &object->creation->call));
    return false;
}

static bool judge_handle(struct suspect *suspect, const struct objects *objects, const struct call *call,
                         uint64_t handle, const struct object *object) {
    const struct call *cause;
    if (!handle && may_be_null(call, suspect->name))
        return false;
    switch (handle_judge(objects, &call->function->signature->parameters[suspect->parameter], handle, object, call,
                         &cause)) {
    case HANDLE_LIVE:
        return judge_live(suspect, objects, call, object);
    case HANDLE_DESTROYED:
        return accuse(suspect, SUSPECT_DESTROYED, because_of("was destroyed by", cause));
    case HANDLE_FAILED:
        return accuse(suspect, SUSPECT_CREATION_FAILED, because_of("was never created, after the failure of", cause));
    case HANDLE_NEVER_CREATED:
        return handle ? accuse(suspect, SUSPECT_NEVER_CREATED, string_copy("was never created"))
                      : accuse(suspect, SUSPECT_NULL, string_copy("is NULL"));
    default:
        return false;
    }
}

static bool judge(struct suspect *suspect, const struct objects *objects, const struct arguments *arguments,
                  const struct operands *operands) {
    int index = suspect->parameter;
    const struct parameter *parameter = &arguments->signature->parameters[index];
    const struct argument *raw = &arguments->raw[index];
    struct value value = argument_value(arguments, index);
    bool is_made_here = arguments->signature->role == ROLE_CREATE && index == arguments->signature->subject;
    bool is_pointer = parameter->access != ACCESS_VALUE && parameter->access != ACCESS_COPY;
    bool is_empty = parameter->count_kind == COUNT_PARAMETER && !arguments->raw[parameter->count].value;
    if (is_pointer && !raw->value && !is_empty && !may_be_null(arguments->call, suspect->name))
        return accuse(suspect, SUSPECT_NULL,
                      string_copy(parameter->access == ACCESS_OUT ? "is an output, and is NULL" : "is NULL"));
    if (parameter->access == ACCESS_IN && raw->value && !raw->bytes && !is_empty)
        return accuse(suspect, SUSPECT_UNREADABLE, string_copy("points to memory that the host cannot read"));
    for (size_t i = 0; value.kind == VALUE_HANDLE && parameter->access != ACCESS_OUT && i < value.count; i++)
        if (!is_made_here && judge_handle(suspect, objects, arguments->call, value_handle(value_element(value, i)),
                                          objects_named(objects, arguments, index, i)))
            return true;
    for (size_t i = 0; i < operands->count; i++) {
        const struct operand *operand = &operands->items[i];
        if (operand->parameter == index && operand->alignment > 1 && operand->address % (uint64_t)operand->alignment)
            return accuse(suspect, SUSPECT_MISALIGNED,
                          string_format("is misaligned: 0x%" PRIx64 " is not a multiple of %" PRId64, operand->address,
                                        operand->alignment));
    }
    return false;
}

void suspects_find(struct suspects *suspects, const struct objects *objects, const struct call *call) {
    struct arguments arguments;
    struct operands operands;
    *suspects = (struct suspects){0};
    arguments_decode(&arguments, call);
    operands_find(&operands, objects, &arguments);
    for (int i = 0; arguments_are_own(&arguments) && i < arguments.signature->parameter_count; i++) {
        struct span name = arguments.signature->parameters[i].name;
        struct suspect suspect = {.parameter = i, .name = string_format("%.*s", (int)name.length, name.text)};
        if (judge(&suspect, objects, &arguments, &operands))
            *VECTOR_PUSH(*suspects) = suspect;
        else
            free(suspect.name);
    }
    free(operands.items);
}

void suspects_free(struct suspects *suspects) {
    for (size_t i = 0; i < suspects->count; i++) {
        free(suspects->items[i].name);
        free(suspects->items[i].reason);
    }
    free(suspects->items);
}

const char *suspicion_name(enum suspicion kind) {
    static const char *const names[] = {"never_created", "creation_failed", "destroyed", "never_set", "wrong_type",
                                        "null",          "unreadable",      "misaligned"};
    return names[kind];
}
