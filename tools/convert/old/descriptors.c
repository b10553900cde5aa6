#include "tools/convert/old/descriptors.h"

void descriptors_init(struct descriptors *descriptors, const struct snapshot *snapshot, struct doubts *doubts) {
    *descriptors = (struct descriptors){.doubts = doubts};
    objects_init(&descriptors->objects, &snapshot->process, (struct interval){INT64_MAX, INT64_MAX});
}

void descriptors_free(struct descriptors *descriptors) {
    objects_free(&descriptors->objects);
    free(descriptors->hidden.items);
}

/* Returns whether any was. One that is to be changed stays, or if it is destroyed goes for good: its handle is in use
 * again. */
static bool hide_doubted(struct descriptors *descriptors, const struct arguments *arguments,
                         const struct walk_step *step, bool changes_subject) {
    const struct signature *signature = arguments->signature;
    struct map *by_handle = &descriptors->objects.by_handle;
    for (int p = 0; p < signature->parameter_count; p++) {
        bool is_changed = p == signature->subject && changes_subject;
        struct value value =
            signature->parameters[p].access == ACCESS_OUT ? (struct value){0} : argument_value(arguments, p);
        for (size_t i = 0; value.kind == VALUE_HANDLE && i < value.count; i++) {
            struct object *object = map_get(by_handle, value_handle(value_element(value, i)));
            if (!object || (is_changed && !object->destruction) ||
                !doubts_cover(descriptors->doubts, object, step->call, step->time_ns))
                continue;
            map_remove(by_handle, object->handle);
            if (is_changed)
                object_release(object);
            else
                *VECTOR_PUSH(descriptors->hidden) = object;
        }
    }
    return descriptors->hidden.count;
}

static void show_again(struct descriptors *descriptors) {
    while (descriptors->hidden.count) {
        struct object *object = descriptors->hidden.items[--descriptors->hidden.count];
        if (map_get(&descriptors->objects.by_handle, object->handle))
            object_release(object);
        else
            map_put(&descriptors->objects.by_handle, object->handle, object);
    }
}

void descriptors_follow(struct descriptors *descriptors, struct walk *walk, const struct walk_step *step) {
    bool begins = step->sort == STEP_CALL_BEGINS;
    if ((!begins && step->sort != STEP_CALL_RETURNS) || step->call->call.function->role == ROLE_NONE ||
        begins != (step->call->call.function->role == ROLE_DESTROY))
        return;
    struct arguments arguments;
    if (begins)
        walk_look_ahead(walk);
    arguments_decode(&arguments, &step->call->call);
    hide_doubted(descriptors, &arguments, step, step->call->call.function->role != ROLE_GET);
    (begins ? objects_begin_call : objects_end_call)(&descriptors->objects, &step->call->call);
    show_again(descriptors);
}

struct described_call descriptors_describe(struct descriptors *descriptors, const struct walk_step *step) {
    struct call call = step->call->call;
    struct arguments arguments;
    call.outputs.size = call.plan.size = 0;
    arguments_decode(&arguments, &call);
    bool has_doubts = hide_doubted(descriptors, &arguments, step, false);
    struct described_call described = {record_new(&call, 0), !arguments.are_known * MAX_PARAMETERS, has_doubts,
                                       work_place(&descriptors->objects, &arguments)};
    for (int p = 0; p < arguments.signature->parameter_count; p++) {
        struct value value = signature_keeping(arguments.signature, p) == KEPT_CONTENT ? argument_value(&arguments, p)
                                                                                       : (struct value){0};
        for (size_t i = 0; value.kind == VALUE_HANDLE && i < value.count; i++) {
            uint64_t handle = value_handle(value_element(value, i));
            const struct object *object = map_get(&descriptors->objects.by_handle, handle);
            described.missing += handle && !object;
            record_add_child(described.record, p, i, object);
        }
    }
    show_again(descriptors);
    return described;
}
