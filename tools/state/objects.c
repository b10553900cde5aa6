#include "tools/state/objects.h"

#include "common/varint.h"

enum {
    MAX_GRAVES = 16384,
};

struct grave {
    uint64_t handle, serial;
};

static bool may_hold_handles(const struct function *function, const struct parameter *parameter) {
    if (parameter->type.kind != VALUE_NAMED)
        return parameter->type.kind == VALUE_HANDLE;
    const struct type *type = catalog_type(function->catalog, parameter->type.name, function->version);
    return type && type->kind == TYPE_VARIANT;
}

/* Allocations have a model of their own. */
static bool concerns_an_object(const struct signature *signature) {
    return !(signature->traits & TRAIT_MEMORY) && signature->parameters[signature->subject].type.kind == VALUE_HANDLE;
}

static uint64_t subject_type(const struct function *function) {
    return map_key(parameter_base_type(&function->signature->parameters[function->signature->subject]));
}

static void find_short_types(struct objects *objects) {
    const struct catalog *catalog = &objects->process->catalog;
    struct map types = {0};
    for (size_t i = 0; i < catalog->functions.count; i++)
        if (catalog->functions.items[i]->role != ROLE_NONE && catalog->functions.items[i]->counter >= 0)
            map_put(&types, subject_type(catalog->functions.items[i]), objects);
    for (size_t i = 0; i < catalog->functions.count; i++)
        objects->makers[i].has_short_type = catalog->functions.items[i]->role != ROLE_NONE &&
                                            map_get(&types, subject_type(catalog->functions.items[i]));
    map_free(&types, NULL);
}

void objects_init(struct objects *objects, const struct process *process, struct interval gap) {
    size_t count = process->catalog.functions.count;
    *objects = (struct objects){.process = process,
                                .makers = allocate(count * sizeof *objects->makers),
                                .stated = allocate(sizeof *objects->stated),
                                .short_ns = process_short_ns(process),
                                .gap = gap};
    find_short_types(objects);
    for (size_t i = 0; i < count; i++) {
        const struct function *function = process->catalog.functions.items[i];
        for (int p = 0; p < function->signature->parameter_count; p++)
            if (p != function->signature->subject && may_hold_handles(function, &function->signature->parameters[p]))
                objects->makers[i].names_handles = true;
        const struct signature *signature = function->signature;
        objects->makers[i].sets_plainly = signature->role == ROLE_SET && concerns_an_object(signature) &&
                                          signature->subject == 0 && signature->parameters[0].access == ACCESS_VALUE &&
                                          signature->parameters[0].type.size == sizeof(uint64_t) &&
                                          signature->key < 0 && !objects->makers[i].names_handles;
    }
}

static void release_object(void *object) {
    object_release(object);
}

void objects_free(struct objects *objects) {
    map_free(&objects->by_handle, release_object);
    for (size_t i = 0; objects->makers && i < objects->process->catalog.functions.count; i++)
        record_release(objects->makers[i].last_failure);
    object_release(objects->just_set);
    stated_objects_free(objects->stated);
    free(objects->stated);
    free(objects->makers);
    free(objects->graves.items);
}

static bool is_current(const struct objects *objects, const struct object *object, int64_t time_ns) {
    const struct record *any = object->creation         ? object->creation
                               : object->settings.count ? object->settings.items[0]
                                                        : object->destruction;
    if (time_ns > objects->gap.start_ns && object->since_ns < objects->gap.end_ns)
        return false;
    return time_ns < objects->short_ns || (any && !objects->makers[any->call.function->index].has_short_type);
}

const struct object *objects_find(const struct objects *objects, uint64_t handle, int64_t time_ns) {
    const struct object *object = map_get(&objects->by_handle, handle);
    return object && is_current(objects, object, time_ns) ? object : NULL;
}

const struct object *objects_named(const struct objects *objects, const struct arguments *arguments, int parameter,
                                   size_t element) {
    const struct call *call = arguments->call;
    if (parameter < 0)
        return NULL;
    if (call == objects->setter && parameter == arguments->signature->subject)
        return objects->just_set;
    if (call->kind && trace_file_has(&objects->process->file, QUIRK_RESTATES_DROPPED))
        return kind_is(call->kind, KIND_GUESSED) && !call->is_stated
                   ? NULL
                   : stated_objects_find(objects->stated, arguments, parameter, element);
    const struct object *stated = call->is_stated || !objects_are_complete(objects, call->start_ns)
                                      ? stated_objects_find(objects->stated, arguments, parameter, element)
                                      : NULL;
    if (stated)
        return stated;
    return objects_find(objects, value_handle(value_element(argument_value(arguments, parameter), element)),
                        call->start_ns);
}

static uint64_t subject_of(const struct arguments *arguments) {
    return value_handle(argument_value(arguments, arguments->signature->subject));
}

static bool has_room(struct objects *objects) {
    bool room = object_memory_is_left();
    objects->overflowed |= !room;
    return room;
}

struct record *objects_keep_call(const struct objects *objects, const struct arguments *arguments) {
    const struct signature *signature = arguments->signature;
    struct record *record = record_new(arguments->call, arguments_key(arguments));
    if (!objects->makers[arguments->call->function->index].names_handles)
        return record;
    for (int p = 0; p < signature->parameter_count; p++) {
        if (p == signature->subject || signature->parameters[p].access == ACCESS_OUT)
            continue;
        struct value value = argument_value(arguments, p);
        for (size_t i = 0; value.kind == VALUE_HANDLE && i < value.count; i++)
            record_add_child(record, p, i, objects_named(objects, arguments, p, i));
    }
    return record;
}

static struct object *writable(struct objects *objects, struct object *object) {
    if (object->references == 1)
        return object;
    struct object *copy = object_copy(object);
    object_release(map_put(&objects->by_handle, object->handle, copy));
    return copy;
}

static void count_as_gone(struct objects *objects, const struct object *object) {
    if (object && object->creation && !object->destruction)
        objects->makers[object->creation->call.function->index].live--;
}

/* Without room the handle is left unknown, rather than with the state of an earlier object. */
static struct object *replace(struct objects *objects, uint64_t handle, const struct call *call) {
    struct object *object = has_room(objects) ? object_new(handle, ++objects->last_serial) : NULL;
    struct object *old =
        object ? map_put(&objects->by_handle, handle, object) : map_remove(&objects->by_handle, handle);
    if (object)
        object->since_ns = call->start_ns;
    count_as_gone(objects, old);
    object_release(old);
    return object;
}

static void create(struct objects *objects, const struct call *call) {
    struct maker *maker = &objects->makers[call->function->index];
    if (call->failed) {
        record_release(maker->last_failure);
        maker->last_failure = record_new(call, 0);
        return;
    }
    struct arguments arguments;
    arguments_decode(&arguments, call);
    struct value handles = argument_value(&arguments, arguments.signature->subject);
    for (size_t i = 0; i < handles.count; i++) {
        uint64_t handle = value_handle(value_element(handles, i));
        if (!handle)
            continue;
        struct record *record = objects_keep_call(objects, &arguments);
        struct object *object = replace(objects, handle, call);
        maker->created++;
        maker->live++;
        if (!object) {
            record_release(record);
            continue;
        }
        object_raise(object, object->creation = record);
        object->has_defaults = !process_filters_for(objects->process, CALLS_SETTERS,
                                                    &arguments.signature->parameters[arguments.signature->subject]);
    }
}

static bool find_repeated(struct objects *objects, const struct call *call, uint64_t handle) {
    struct object *object = map_get(&objects->by_handle, handle);
    if (!object || object->destruction || !object->settings.count)
        return false;
    objects->repeated_object = object;
    objects->repeated_record = object->settings.items[object->settings.count - 1];
    return objects->repeated_record->call.function == call->function;
}

/* The commonest call of all sets the same things again, and needs only its first argument decoded. */
static inline bool set_quickly(struct objects *objects, const struct call *call) {
    if (!objects->makers[call->function->index].sets_plainly || call->kind || !call_succeeded(call))
        return false;
    const uint8_t *at = call->arguments.bytes;
    uint64_t handle;
    varint_take(&at, at + call->arguments.size, &handle);
    bool is_same = objects->repeated_object && objects->repeated_object->handle == handle &&
                   objects->repeated_record->call.function == call->function;
    return (is_same || find_repeated(objects, call, handle)) && objects->repeated_object->references == 1 &&
           record_overwrite(objects->repeated_record, call);
}

/* So that a plan can be read when it has been finalised. */
static void set_stated(struct objects *objects, const struct arguments *arguments, struct record *record) {
    const struct object *found = stated_objects_find(objects->stated, arguments, arguments->signature->subject, 0);
    if (!found)
        return;
    object_release(objects->just_set);
    record->references++;
    object_add_setting(objects->just_set = object_copy(found), record);
    objects->setter = arguments->call;
}

static void set(struct objects *objects, const struct call *call) {
    struct arguments arguments;
    arguments_decode(&arguments, call);
    uint64_t handle = subject_of(&arguments);
    if (!handle)
        return;
    struct record *record = objects_keep_call(objects, &arguments);
    struct object *object = map_get(&objects->by_handle, handle);
    if (!objects_are_complete(objects, call->start_ns))
        set_stated(objects, &arguments, record);
    bool is_stale =
        object && object->destruction &&
        (objects_may_be_remade(objects, object, call->start_ns) || !is_current(objects, object, call->start_ns));
    if (!object || is_stale || !has_room(objects))
        object = replace(objects, handle, call);
    if (object)
        object_add_setting(writable(objects, object), record);
    else
        record_release(record);
}

static void fill(struct objects *objects, struct record *getter, struct value answer) {
    for (size_t i = 0; i < answer.count; i++) {
        struct object *old = map_get(&objects->by_handle, value_handle(value_element(answer, i)));
        if (!old || old->destruction || !has_room(objects))
            continue;
        struct object *object = writable(objects, old);
        while (object->settings.count)
            record_release(object->settings.items[--object->settings.count]);
        getter->references++;
        record_release(object->filling);
        object->filling = getter;
        object->filling_element = (uint16_t)i;
        object_raise(object, getter);
    }
}

static void get(struct objects *objects, const struct call *call) {
    struct arguments arguments;
    arguments_decode(&arguments, call);
    const struct signature *signature = arguments.signature;
    for (int p = 0; p < signature->parameter_count; p++) {
        struct value answer =
            signature->parameters[p].access == ACCESS_OUT ? argument_value(&arguments, p) : (struct value){0};
        if (answer.kind != VALUE_HANDLE)
            continue;
        struct record *getter = objects_keep_call(objects, &arguments);
        record_add_child(getter, signature->subject, 0, objects_named(objects, &arguments, signature->subject, 0));
        fill(objects, getter, answer);
        record_release(getter);
    }
}

static void bury(struct objects *objects, const struct object *object) {
    struct grave grave = {object->handle, object->serial};
    if (objects->graves.count < MAX_GRAVES) {
        *VECTOR_PUSH(objects->graves) = grave;
        return;
    }
    struct grave *oldest = &objects->graves.items[objects->oldest_grave++ % MAX_GRAVES];
    const struct object *occupant = map_get(&objects->by_handle, oldest->handle);
    if (occupant && occupant->serial == oldest->serial) {
        object_release(map_remove(&objects->by_handle, oldest->handle));
        objects->forgot_destroyed = true;
    }
    *oldest = grave;
}

void objects_begin_call(struct objects *objects, const struct call *call) {
    const struct signature *signature = call->function->signature;
    objects->repeated_object = NULL;
    if (signature->role != ROLE_DESTROY || call->failed || !concerns_an_object(signature))
        return;
    struct arguments arguments;
    arguments_decode(&arguments, call);
    uint64_t handle = subject_of(&arguments);
    struct object *object = map_get(&objects->by_handle, handle);
    if (object ? !is_current(objects, object, call->start_ns) : handle != 0)
        object = replace(objects, handle, call);
    if (!object || object->destruction)
        return;
    count_as_gone(objects, object);
    object = writable(objects, object);
    object->destruction = record_new(call, 0);
    bury(objects, object);
}

__attribute__((noinline)) static void apply(struct objects *objects, const struct call *call) {
    const struct signature *signature = call->function->signature;
    objects->repeated_object = NULL;
    if (signature->role == ROLE_NONE || !concerns_an_object(signature))
        return;
    if (signature->role == ROLE_CREATE && call->outcome == CALL_RETURNED)
        create(objects, call);
    else if (signature->role == ROLE_SET && call_succeeded(call))
        set(objects, call);
    else if (signature->role == ROLE_GET && call_succeeded(call))
        get(objects, call);
}

void objects_end_call(struct objects *objects, const struct call *call) {
    if (!set_quickly(objects, call))
        apply(objects, call);
}

const struct object *objects_argument(const struct objects *objects, const struct arguments *arguments,
                                      const char *names) {
    const struct object *object = objects_named(objects, arguments, argument_find(arguments, names), 0);
    return object && !object->destruction ? object : NULL;
}
