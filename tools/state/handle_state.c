/* Says whether a handle was valid, and stays silent where the trace could have missed something. */
#include "tools/state/objects.h"

static const struct call *last_failed_creation(const struct objects *objects, struct span type) {
    const struct call *last = NULL;
    for (size_t i = 0; i < objects->process->catalog.functions.count; i++) {
        const struct record *failure = objects->makers[i].last_failure;
        const struct signature *signature = failure ? failure->call.function->signature : NULL;
        if (signature && span_equals(parameter_base_type(&signature->parameters[signature->subject]), type) &&
            (!last || failure->call.end_ns > last->end_ns))
            last = &failure->call;
    }
    return last;
}

bool objects_may_be_remade(const struct objects *objects, const struct object *destroyed, int64_t by_ns) {
    const struct call *call = &destroyed->destruction->call;
    const struct signature *signature = call->function->signature;
    return process_may_lack_for(objects->process, CALLS_CREATIONS, &signature->parameters[signature->subject],
                                call->start_ns, by_ns);
}

/* The shim follows every object, so a kind lacks only those that there never were. */
static bool names_all_objects(const struct process *process, const struct call *call) {
    return call && call->kind && call->kind->has_call && !kind_is(call->kind, KIND_COARSE) &&
           call->function->signature->family > FAMILY_RUNTIME && !(process->file.header.bounds & BOUND_DESCRIPTORS) &&
           !trace_file_has(&process->file, QUIRK_RESTATES_DROPPED);
}

enum handle_state objects_judge(const struct objects *objects, const struct parameter *parameter, uint64_t handle,
                                const struct object *object, const struct call *user, const struct call **cause) {
    const struct process *process = objects->process;
    struct span type = parameter_base_type(parameter);
    int64_t at_ns = user ? user->start_ns : INT64_MAX - 1;
    *cause = NULL;
    if (object && object->creation && !object->destruction)
        return HANDLE_LIVE;
    int64_t since_ns = object && object->destruction ? object->destruction->call.start_ns : INT64_MIN;
    if (process_may_lack_for(process, CALLS_CREATIONS, parameter, since_ns, at_ns) || objects->overflowed)
        return HANDLE_UNKNOWABLE;
    if (object && object->destruction) {
        *cause = &object->destruction->call;
        return HANDLE_DESTROYED;
    }
    bool may_be_inherited = handle && note_number(process->identity, FIELD(process, forked), 0);
    bool is_complete =
        !objects->forgot_destroyed && !process->file.header.dropped_calls && objects_are_complete(objects, at_ns);
    bool may_be_forgotten = handle && !is_complete && (object || !names_all_objects(process, user));
    if (may_be_inherited || may_be_forgotten)
        return HANDLE_UNKNOWABLE;
    *cause = last_failed_creation(objects, type);
    return *cause ? HANDLE_FAILED : HANDLE_NEVER_CREATED;
}
