/* The descriptors that a call names, as its kind or its `objects` event states them. */
#pragma once

#include "tools/state/object.h"
#include "tools/trace/process.h"

/* All zeros is an empty one. */
struct stated_objects {
    struct map by_row, by_place; /* the second are those of `objects` events */
    bool wants_stand_ins;        /* for the addresses that rows lack */
    uint64_t stand_ins;
};

/* NULL unless it is stated. It holds until stated_objects_free. */
const struct object *stated_objects_find(struct stated_objects *stated, const struct arguments *arguments,
                                         int parameter, size_t element);
void stated_objects_free(struct stated_objects *stated);
