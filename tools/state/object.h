/*
 * A handle or descriptor, as the calls that built it. Replaying `creation`, then `filling`, then `settings` in order,
 * each after the objects that it names, builds it again. An object that anything else holds never changes: a setter
 * then works on a copy. So a reference is a snapshot, which outlives the destruction and the reuse of its address.
 */
#pragma once

#include "tools/trace/value.h"

struct child {
    struct object *object;
    uint16_t parameter, element;
};

/* A kept call, with the objects that it named as they were then. Its own subject is not among them. */
struct record {
    unsigned references;
    uint32_t key;           /* the attribute that it sets, or 0 */
    uint32_t displaced_tid; /* the last other thread that had set the same, or 0 */
    bool has_displaced;     /* an earlier setting, by any thread */
    VECTOR(struct child) children;
    size_t capacity;
    struct call call;
    uint8_t payloads[];
};

struct object {
    unsigned references;
    uint16_t height; /* 1 more than that of its highest child */
    uint16_t filling_element;
    bool has_defaults; /* wherever it shows no setting: the trace has its creation, and no filter hides a setter */
    uint64_t handle;   /* 0 if only its content is known */
    int64_t since_ns;  /* when the first call that built it began */
    uint64_t serial;   /* the same in all its snapshots, and in no other object of the process */
    struct record *creation;          /* NULL if the trace lacks it */
    struct record *filling;           /* a getter that wrote to it as `filling_element` of its answer, or NULL */
    struct record *destruction;       /* NULL while it lives */
    VECTOR(struct record *) settings; /* the latest of each function and key, oldest first */
};

struct object *object_new(uint64_t handle, uint64_t serial);
struct object *object_copy(const struct object *object);

/* These accept NULL. Objects are valid only while their process is loaded. */
struct object *object_retain(const struct object *object);
void object_release(struct object *object);
void record_release(struct record *record);

/* The attribute that a call sets, or 0. */
static inline uint32_t arguments_key(const struct arguments *arguments) {
    return arguments->signature->key < 0 ? 0 : (uint32_t)arguments->raw[arguments->signature->key].value;
}

struct record *record_new(const struct call *call, uint32_t key);
void record_add_child(struct record *record, int parameter, size_t element, const struct object *child);

/* The object that a record names in an element of a parameter, or NULL. For a filling, the getter's subject too. */
const struct object *record_child(const struct record *record, int parameter, size_t element);

/* Takes over the record as the object's latest setting. */
void object_add_setting(struct object *object, struct record *record);
void object_raise(struct object *object, const struct record *record);

static inline void record_displace(struct record *record, const struct record *old, uint32_t tid) {
    record->displaced_tid = old->call.tid == tid ? old->displaced_tid : old->call.tid;
    record->has_displaced = true;
}

/* Overwrites a record that nothing else holds with a later call of its function, if that has only arguments and fits.
 */
static inline bool record_overwrite(struct record *record, const struct call *call) {
    size_t size = call->arguments.size;
    if (record->references > 1 || call->outputs.size || call->plan.size || call->objects.size ||
        size + 2 * sizeof(uint64_t) > record->capacity)
        return false;
    record_displace(record, record, call->tid);
    record->call = *call;
    call_nest(&record->call, NULL);
    record->call.arguments.bytes = record->call.outputs.bytes = record->call.plan.bytes = record->payloads;
    /* Whole words: a payload has slack after it. */
    for (size_t at = 0; at < size; at += sizeof(uint64_t))
        memcpy(record->payloads + at, call->arguments.bytes + at, sizeof(uint64_t));
    return true;
}

/* The latest setting by a function whose name starts like this, or NULL. Accepts a NULL object. */
const struct record *object_setting(const struct object *object, const char *function_prefix);

/* The memory that all objects and records take now. */
size_t object_memory_used(void);

/* Each thread counts for itself. This is for one that has handed all its objects to another, or freed another's. */
void object_memory_forget(void);

static inline bool object_memory_is_left(void) {
    return object_memory_used() < 112 << 20;
}
