#include "tools/state/stated_objects.h"
#include "tools/state/stand_ins.h"

enum {
    MOST_NESTING = 16
};

/* Apart from those of the objects that the events build. */
static const uint64_t first_serial = 1ULL << 62;

struct building {
    struct stated_objects *stated;
    const struct process *process;
    uint64_t row; /* its children come before it, so none can hold itself */
    unsigned nesting;
    bool is_own;
};

static const struct object *object_of_row(struct building building);

static struct record *record_of(struct building building, const struct stated_call *stated, size_t order) {
    struct call call = stated_as_call(stated);
    struct arguments arguments;
    call.is_stated = !building.is_own;
    call.start_ns = call.end_ns += (int64_t)order;
    uint8_t *own = building.stated->wants_stand_ins ? stand_ins_give(&call, &building.stated->stand_ins) : NULL;
    arguments_decode(&arguments, &call);
    struct record *record = record_new(&call, arguments_key(&arguments));
    free(own);
    struct payload children = stated->children;
    for (struct stated_child child; stated_next_child(&children, &child);)
        if (child.row < building.row && child.parameter < MAX_PARAMETERS)
            record_add_child(record, (int)child.parameter, child.element,
                             object_of_row((struct building){building.stated, building.process, child.row,
                                                             building.nesting + 1, false}));
    return record;
}

static void add_part(struct object *object, const struct stated_call *stated, struct record *record) {
    if (stated->part == PART_SETTING) {
        object_add_setting(object, record);
        return;
    }
    struct record **place = stated->part == PART_CREATION  ? &object->creation
                            : stated->part == PART_FILLING ? &object->filling
                                                           : &object->destruction;
    record_release(*place);
    object_raise(object, *place = record);
    if (stated->part == PART_FILLING)
        object->filling_element = (uint16_t)stated->element;
}

static struct object *build(struct building building, struct payload calls, uint64_t handle) {
    if (!calls.size || building.nesting > MOST_NESTING || !object_memory_is_left())
        return NULL;
    struct object *object = object_new(handle, first_serial + building.row);
    struct stated_call stated;
    for (size_t order = 0; stated_next_call(&calls, &building.process->catalog, &stated); order++)
        if (stated.function->role != ROLE_NONE)
            add_part(object, &stated, record_of(building, &stated, order));
    const struct signature *maker = object->creation ? object->creation->call.function->signature : NULL;
    object->has_defaults =
        maker && !process_filters_for(building.process, CALLS_SETTERS, &maker->parameters[maker->subject]);
    return object;
}

static const struct object *object_of_row(struct building building) {
    struct object *object = map_get(&building.stated->by_row, building.row);
    if (!object && (object = build(building, kinds_object(&building.process->kinds, building.row), 0)))
        map_put(&building.stated->by_row, building.row, object);
    return object;
}

static const struct object *find_in_event(struct building building, const struct arguments *arguments, int parameter) {
    const struct call *call = arguments->call;
    uint64_t place = (call->serial * MAX_LANES + call->lane) * MAX_PARAMETERS + (uint64_t)parameter;
    for (struct payload rest = call->objects; rest.size;) {
        uint64_t named = payload_take(&rest);
        building.row = payload_take(&rest);
        struct payload calls = payload_take_bytes(&rest);
        if (named != (uint64_t)parameter)
            continue;
        if (!calls.size)
            return object_of_row(building);
        building.row = UINT64_MAX;
        building.is_own = true;
        struct object *object = map_get(&building.stated->by_place, place);
        if (!object && (object = build(building, calls, value_handle(argument_value(arguments, parameter))))) {
            object->serial = 2 * first_serial + building.stated->by_place.count;
            map_put(&building.stated->by_place, place, object);
        }
        return object;
    }
    return NULL;
}

const struct object *stated_objects_find(struct stated_objects *stated, const struct arguments *arguments,
                                         int parameter, size_t element) {
    const struct call *call = arguments->call;
    struct building building = {stated, call->function->catalog->process, 0, 0, false};
    const struct object *own = call->objects.size && !element ? find_in_event(building, arguments, parameter) : NULL;
    if (own || !call->kind || kind_is(call->kind, KIND_COARSE))
        return own;
    struct payload children = call->kind->call.children;
    for (struct stated_child child; stated_next_child(&children, &child);) {
        building.row = child.row;
        if (child.parameter == (uint64_t)parameter && child.element == element)
            return object_of_row(building);
    }
    return NULL;
}

static void release(void *object) {
    object_release(object);
}

void stated_objects_free(struct stated_objects *stated) {
    map_free(&stated->by_row, release);
    map_free(&stated->by_place, release);
}
