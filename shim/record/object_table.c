#include "shim/record/object_table.h"

#include "shim/base/pages.h"

#include <string.h>

enum {
    TABLES = 3,
    HINTS = 1 << 10,
};

struct object near_objects[NEAR_OBJECTS + OBJECT_WAYS];

static const size_t counts[TABLES] = {NEAR_OBJECTS, 1 << 16, 1 << 20};
static struct object *tables[TABLES] = {near_objects};
/*
 * Where a handle was last found. A program that keeps ten thousand plans fills the near table with them, and what comes
 * and goes would otherwise be searched for in each table, at every call.
 */
static struct hint {
    uint64_t handle;
    struct object *object;
} hints[HINTS];
static bool objects_exist; /* so that a fork need not touch the table */

static inline struct object *first_place(uint64_t handle, int table) {
    return LOAD(tables[table]) + object_place(handle, counts[table]);
}

static inline struct object *hint_at(struct object *object, uint64_t handle) {
    struct hint *hint = &hints[object_place(handle, HINTS)];
    STORE(hint->object, object);
    STORE(hint->handle, handle);
    return object;
}

struct object *object_search(uint64_t handle) {
    const struct hint *hint = &hints[object_place(handle, HINTS)];
    struct object *hinted = LOAD(hint->handle) == handle ? LOAD(hint->object) : NULL;
    if (hinted && (LOAD(hinted->handle) & ~OBJECT_DESTROYED) == handle)
        return hinted;
    for (int table = 0; handle && table < TABLES; table++) {
        struct object *first = first_place(handle, table);
#pragma GCC unroll 4
        for (int way = 0; way < OBJECT_WAYS; way++)
            if ((LOAD(first[way].handle) & ~OBJECT_DESTROYED) == handle)
                return hint_at(first + way, handle);
        if (!LOAD(first->has_overflowed))
            break;
    }
    return NULL;
}

RARELY_CALLED static bool make_table(int table) {
    size_t size = (counts[table] + OBJECT_WAYS) * sizeof(struct object);
    struct object *made = pages_map(size), *none = NULL;
    if (!__atomic_compare_exchange_n(&tables[table], &none, made, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        pages_unmap(made, size);
    return LOAD(tables[table]) != NULL;
}

static bool take(struct object *object, uint64_t handle) {
    uint64_t found = LOAD(object->handle);
    return found == handle ||
           ((int64_t)found <= 0 &&
            __atomic_compare_exchange_n(&object->handle, &found, handle, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED));
}

struct object *object_claim_slowly(uint64_t handle) {
    struct object *same = object_search(handle);
    if ((int64_t)handle <= 0 || (same && take(same, handle)))
        return same;
    if (!LOAD(objects_exist))
        STORE(objects_exist, true);
    for (int table = 0; table < TABLES; table++) {
        struct object *first = first_place(handle, table);
        for (int way = 0; way < OBJECT_WAYS; way++)
            if (take(first + way, handle))
                return hint_at(first + way, handle);
        if (table + 1 == TABLES || (!LOAD(tables[table + 1]) && !make_table(table + 1)))
            break;
        STORE(first->has_overflowed, true);
    }
    return NULL;
}

/* The larger tables are left mapped, as the parent's bodies are. */
void object_table_after_fork(void) {
    if (LOAD(objects_exist)) {
        memset(near_objects, 0, sizeof near_objects);
        memset(hints, 0, sizeof hints);
    }
    tables[1] = tables[2] = NULL;
}
