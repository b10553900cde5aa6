/* Ties each thunk to a function and its real address. */
#pragma once

#include "shim/base/guest.h"
#include "shim/bind/module.h"

struct binding {
    void *real;
    const struct function *function; /* made at the first call */
    uint32_t counter_offset;         /* of an idle query's count, from the lane's first counter */
    struct span row;
    const struct library *library;
    uintptr_t offset;       /* of `real` in the library */
    struct lazy_slot *lazy; /* instead of all the above, for a slot that the loader has not resolved yet */
};

extern struct binding bindings[THUNK_COUNT];

/* One of ROUTE_FULL and the like for each thunk. */
extern uint8_t thunk_routes[THUNK_COUNT];

/* For a binding that has its function. */
static inline void binding_open_short_path(const struct binding *binding) {
    const struct function *function = binding->function;
    if (function->way >= WAY_SETTER && UNLIKELY(!LOAD(thunk_routes[binding - bindings])))
        STORE(thunk_routes[binding - bindings], function->has_vectors ? ROUTE_SHORT_WITH_VECTORS : ROUTE_SHORT);
}

/* Whether calls of a name are of interest at all: it is in the table, and not filtered out. */
bool binding_is_wanted(struct span name);

/* What to hand out in place of `real`: its thunk if it is `name` in a GPU library, otherwise itself. */
void *binding_wrap(struct span name, void *real);

/* The function behind a thunk, or the address itself. */
void *binding_unwrap(const void *address);

/* Makes `binding->function`. It stays NULL if there is no room. */
void binding_prepare(struct binding *binding);

/* A thunk that the caller fills in, or NULL if all are taken. */
struct binding *binding_take(void);
void *binding_thunk(const struct binding *binding);

/* NULL unless the address is a thunk's. */
struct binding *binding_at(const void *address);
