/* Finds what the shim knows of a handle. objects.h says what that is. */
#pragma once

#include "shim/base/guest.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define OBJECT_DESTROYED (1ULL << 63)

enum object_flag {
    OBJECT_HOLDS_OTHERS = 1, /* as a plan does. All calls about it take the full path, since they may take long */
    OBJECT_IS_HEAVY = 2,     /* it was made on the full path alone, as a library's handle is */
    OBJECT_IS_FINAL = 4,
    OBJECT_HAS_STREAM = 8,
    OBJECT_DESTROYED_TWICE = 16,
};

struct object {
    uint64_t handle;   /* with OBJECT_DESTROYED once it is, until another takes its place */
    uint64_t content;  /* a hash of its settings, or 0 if they have changed since that was worked out */
    struct body *body; /* its settings. NULL if they are not known, or no longer needed */
    uint64_t stream;   /* of a library's handle. Once it is destroyed, the id of the call that did that, or 0 */
    uint32_t row;      /* that has this content, or 0 */
    uint32_t changer;  /* the thread that last made, set or destroyed it */
    uint16_t destroyer;
    int16_t device;
    uint8_t flags;
    bool has_overflowed; /* a handle whose first place this is lies in a later table */
    uint16_t rival;      /* the low bits of the thread that had set it before `changer`, or 0 */
};

enum {
    OBJECT_WAYS = 4,
    NEAR_OBJECTS = 1 << 10
};

/* Descriptors come and go at ever new addresses, but few live at once. Most programs never need a larger table. */
extern struct object near_objects[NEAR_OBJECTS + OBJECT_WAYS];

static inline size_t object_place(uint64_t handle, size_t count) {
    return (handle * 0x9e3779b97f4a7c15 >> 40) & (count - 1);
}

struct object *object_search(uint64_t handle);
struct object *object_claim_slowly(uint64_t handle);

/* A live or a destroyed one, or NULL. */
static inline struct object *object_find(uint64_t handle) {
    struct object *first = &near_objects[object_place(handle, NEAR_OBJECTS)];
    return LIKELY(LOAD(first->handle) == handle) && handle ? first : object_search(handle);
}

static inline bool object_is_live(const struct object *object) {
    return object && !(LOAD(object->handle) & OBJECT_DESTROYED);
}

/* The place for a new object, which still has what an earlier one left there. NULL if there is none. */
static inline struct object *object_claim(uint64_t handle) {
    struct object *first = &near_objects[object_place(handle, NEAR_OBJECTS)];
    uint64_t destroyed = handle | OBJECT_DESTROYED;
    return LOAD(first->handle) == destroyed && __atomic_compare_exchange_n(&first->handle, &destroyed, handle, false,
                                                                           __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)
               ? first
               : object_claim_slowly(handle);
}

void object_table_after_fork(void);
