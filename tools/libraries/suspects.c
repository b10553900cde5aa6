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

static bool accuse_thread(struct suspect *suspect, enum suspicion kind, const struct call *cause, const char *when) {
    char *deed = because_of(kind == SUSPECT_DESTROYED ? "was destroyed by" : "was changed by", cause);
    accuse(suspect, kind, string_format("%s in another thread (%" PRIu32 ")%s", deed, cause->tid, when));
    free(deed);
    return true;
}

static bool is_of_other_thread(const struct call *cause, const struct call *user) {
    return cause->tid && user->tid && cause->tid != user->tid;
}

/* One thread may well prepare what another uses. It is a race if the user had set it too, which a stated creation
 * tells. */
static bool judge_changes(struct suspect *suspect, const struct call *call, const struct object *object) {
    const struct record *change = NULL;
    bool user_has_set = false, user_has_made = object->creation->call.tid == call->tid;
    for (size_t i = 0; i < object->settings.count; i++) {
        const struct record *setting = object->settings.items[i];
        user_has_set |= setting->call.tid == call->tid;
        if (!is_of_other_thread(&setting->call, call))
            continue;
        bool is_race =
            user_has_set || setting->displaced_tid == call->tid || (setting->call.is_uncounted && user_has_made);
        if (is_race || (!suspect->is_race && (setting->has_displaced || user_has_made)))
            change = setting;
        suspect->is_race |= is_race;
    }
    return change && accuse_thread(suspect, SUSPECT_CHANGED, &change->call, "");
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
    return judge_changes(suspect, call, object);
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
        if ((suspect->is_race = is_of_other_thread(cause, call)))
            return accuse_thread(suspect, SUSPECT_DESTROYED, cause, "");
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

static struct suspect suspect_named(const struct signature *signature, int parameter) {
    struct span name = signature->parameters[parameter].name;
    return (struct suspect){.parameter = parameter, .name = string_format("%.*s", (int)name.length, name.text)};
}

void suspects_find(struct suspects *suspects, const struct objects *objects, const struct call *call) {
    struct arguments arguments;
    struct operands operands;
    *suspects = (struct suspects){.signature = call->function->signature,
                                  .tid = call->tid,
                                  .end_ns = call->outcome == CALL_IN_FLIGHT ? INT64_MAX : call->end_ns};
    arguments_decode(&arguments, call);
    operands_find(&operands, objects, &arguments);
    for (int i = 0; arguments_are_own(&arguments) && i < arguments.signature->parameter_count; i++) {
        const struct parameter *parameter = &arguments.signature->parameters[i];
        struct suspect suspect = suspect_named(arguments.signature, i);
        if (judge(&suspect, objects, &arguments, &operands)) {
            *VECTOR_PUSH(*suspects) = suspect;
            continue;
        }
        free(suspect.name);
        if (parameter->type.kind == VALUE_HANDLE && parameter->access == ACCESS_VALUE)
            suspects->handles[i] = value_handle(argument_value(&arguments, i));
    }
    free(operands.items);
}

void suspects_add_meanwhile(struct suspects *suspects, const struct call *later) {
    enum role role = later->function->role;
    if (!suspects->signature || later->start_ns >= suspects->end_ns || later->tid == suspects->tid || later->depth ||
        later->failed || later->is_stated || (role != ROLE_SET && role != ROLE_DESTROY))
        return;
    struct arguments arguments;
    arguments_decode(&arguments, later);
    uint64_t handle = value_handle(argument_value(&arguments, arguments.signature->subject));
    for (int i = 0; handle && i < suspects->signature->parameter_count; i++) {
        if (suspects->handles[i] != handle)
            continue;
        struct suspect suspect = suspect_named(suspects->signature, i);
        suspect.is_race =
            accuse_thread(&suspect, role == ROLE_SET ? SUSPECT_CHANGED : SUSPECT_DESTROYED, later, " during the call");
        *VECTOR_PUSH(*suspects) = suspect;
        suspects->handles[i] = 0;
    }
}

const struct suspect *suspects_race(const struct suspects *suspects) {
    for (size_t i = 0; i < suspects->count; i++)
        if (suspects->items[i].is_race)
            return &suspects->items[i];
    return NULL;
}

void suspects_free(struct suspects *suspects) {
    for (size_t i = 0; i < suspects->count; i++) {
        free(suspects->items[i].name);
        free(suspects->items[i].reason);
    }
    free(suspects->items);
}

const char *suspicion_name(enum suspicion kind) {
    static const char *const names[] = {"never_created", "creation_failed", "destroyed",  "never_set", "wrong_type",
                                        "null",          "unreadable",      "misaligned", "changed"};
    return names[kind];
}
