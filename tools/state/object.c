#include "tools/state/object.h"

enum {
    MAX_HEIGHT = 16, /* a plan has 7; without a limit, two objects set into each other in turn would pile up */
    MAX_SETTINGS = 128,
    SPARE_PAYLOAD = 16,
    OBJECT_COST = sizeof(struct object) + 96, /* with its entry in the table and its list of settings */
};

static _Thread_local size_t memory_used;

void object_memory_forget(void) {
    memory_used = 0;
}

size_t object_memory_used(void) {
    return memory_used;
}

struct object *object_new(uint64_t handle, uint64_t serial) {
    struct object *object = reallocate(NULL, sizeof *object);
    *object = (struct object){.references = 1, .handle = handle, .serial = serial};
    memory_used += OBJECT_COST;
    return object;
}

static struct record *record_retain(struct record *record) {
    if (record)
        record->references++;
    return record;
}

struct object *object_copy(const struct object *object) {
    struct object *copy = object_new(object->handle, object->serial);
    copy->since_ns = object->since_ns;
    copy->height = object->height;
    copy->filling_element = object->filling_element;
    copy->has_defaults = object->has_defaults;
    copy->creation = record_retain(object->creation);
    copy->filling = record_retain(object->filling);
    copy->destruction = record_retain(object->destruction);
    for (size_t i = 0; i < object->settings.count; i++)
        *VECTOR_PUSH(copy->settings) = record_retain(object->settings.items[i]);
    return copy;
}

struct object *object_retain(const struct object *object) {
    struct object *shared = (struct object *)object;
    if (shared)
        shared->references++;
    return shared;
}

void object_release(struct object *object) {
    if (!object || --object->references)
        return;
    record_release(object->creation);
    record_release(object->filling);
    record_release(object->destruction);
    for (size_t i = 0; i < object->settings.count; i++)
        record_release(object->settings.items[i]);
    free(object->settings.items);
    free(object);
    memory_used -= OBJECT_COST;
}

struct record *record_new(const struct call *call, uint32_t key) {
    size_t capacity = call_payload_size(call) + SPARE_PAYLOAD;
    struct record *record = reallocate(NULL, sizeof *record + capacity);
    record->references = 1;
    record->key = key;
    record->displaced_tid = 0;
    record->has_displaced = false;
    record->children.items = NULL;
    record->children.count = 0;
    record->capacity = capacity;
    record->call = *call;
    call_nest(&record->call, NULL);
    memset(record->payloads, 0, capacity);
    call_move_payloads(&record->call, record->payloads);
    memory_used += sizeof *record + capacity;
    return record;
}

void record_release(struct record *record) {
    if (!record || --record->references)
        return;
    for (size_t i = 0; i < record->children.count; i++)
        object_release(record->children.items[i].object);
    memory_used -= sizeof *record + record->capacity + record->children.count * sizeof(struct child);
    free(record->children.items);
    free(record);
}

void record_add_child(struct record *record, int parameter, size_t element, const struct object *child) {
    if (!child || child->height >= MAX_HEIGHT)
        return;
    *VECTOR_PUSH(record->children) = (struct child){object_retain(child), (uint16_t)parameter, (uint16_t)element};
    memory_used += sizeof(struct child);
}

const struct object *record_child(const struct record *record, int parameter, size_t element) {
    for (size_t i = 0; record && i < record->children.count; i++)
        if (record->children.items[i].parameter == parameter && record->children.items[i].element == element)
            return record->children.items[i].object;
    return NULL;
}

void object_raise(struct object *object, const struct record *record) {
    for (size_t i = 0; i < record->children.count; i++)
        if (record->children.items[i].object->height >= object->height)
            object->height = (uint16_t)(record->children.items[i].object->height + 1);
}

/* A function has a row for each library that it was called in, so they are compared by signature. */
static bool sets_the_same(const struct record *record, const struct call *call, uint32_t key) {
    return record->key == key && record->call.function->signature == call->function->signature;
}

void object_add_setting(struct object *object, struct record *record) {
    struct record **settings = object->settings.items;
    size_t count = object->settings.count, old = 0;
    while (old < count && !sets_the_same(settings[old], &record->call, record->key))
        old++;
    if (old == MAX_SETTINGS)
        old = 0;
    object_raise(object, record);
    if (old == count) {
        *VECTOR_PUSH(object->settings) = record;
        return;
    }
    record_displace(record, settings[old], record->call.tid);
    record_release(settings[old]);
    for (; old + 1 < count; old++)
        settings[old] = settings[old + 1];
    settings[old] = record;
}

const struct record *object_setting(const struct object *object, const char *function_prefix) {
    for (size_t i = object ? object->settings.count : 0; i-- > 0;)
        if (span_starts(object->settings.items[i]->call.function->signature->name, function_prefix))
            return object->settings.items[i];
    return NULL;
}
