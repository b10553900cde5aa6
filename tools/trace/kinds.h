/* The rows of a process's table: its kinds with their totals, the contents of descriptors, and live allocations. */
#pragma once

#include "tools/trace/limits.h"
#include "tools/trace/stated.h"

/* A row of one of the sorts that have totals. */
struct kind {
    const struct kind_row *row;
    uint32_t index;                              /* in `all` */
    const struct function *function, *outermost; /* or NULL */
    const struct kind *parent;                   /* or NULL */
    bool has_call;                               /* a stated one, and so sizes */
    struct stated_call call;
    struct makeup *makeup;          /* or NULL */
    uint64_t inner_launches;        /* that have a name, in all its calls */
    uint32_t inner_kernel_plus_one; /* of one of those */

    /* analysis/geometry.c fills these in as it is asked. */
    bool has_extents;
    uint32_t extents[6];
};

struct numbered_row {
    const struct row_header *row;
    struct kind *kind;       /* NULL for the other sorts */
    const struct kind *call; /* the same, only for a kind of call */
};

struct kinds {
    VECTOR(uint8_t *) slots;
    VECTOR(struct numbered_row) rows; /* by number */
    VECTOR(struct kind *) all;        /* each after its parent */
    VECTOR(const struct allocation_row *) allocations;
    VECTOR(const struct tensor_pool_row *) pools;
    VECTOR(const struct tensors_row *) tensors; /* of sites and of layers */
    VECTOR(const struct reading_row *) readings;
};

/* Copies the rows. In a running process that comes after the events, which name them. */
void kinds_read(struct kinds *kinds, const struct stream *table);

/* Gives them their functions and parents. */
void kinds_link(struct kinds *kinds, const struct catalog *catalog);
void kinds_free(struct kinds *kinds);

/* NULL unless there is such a row. */
static inline const struct kind *kinds_find(const struct kinds *kinds, uint64_t number, enum row_sort sort) {
    const struct kind *kind = number < kinds->rows.count ? kinds->rows.items[number].kind : NULL;
    return kind && kind->row->header.sort == sort ? kind : NULL;
}

static inline const struct kind *kinds_find_call(const struct kinds *kinds, uint64_t number) {
    return number < kinds->rows.count ? kinds->rows.items[number].call : NULL;
}

/* Its stated calls, or none. */
struct payload kinds_object(const struct kinds *kinds, uint64_t number);

static inline uint64_t kind_traits(const struct kind *kind) {
    return kind && kind->function ? kind->function->traits : 0;
}

static inline bool kind_is(const struct kind *kind, enum kind_flag flag) {
    return kind && kind->row->flags & flag;
}

/* The outermost of this kind and those around it that has one of the traits, or NULL. Accepts NULL. */
static inline const struct kind *kind_outermost_with(const struct kind *kind, uint64_t traits) {
    const struct kind *found = NULL;
    for (; kind; kind = kind->parent)
        found = kind_traits(kind) & traits ? kind : found;
    return found;
}

static inline const struct number_range *kind_ranges(const struct kind *kind) {
    return (const struct number_range *)(kind->row + 1);
}

/* -1 when unknown. */
static inline int kind_device(const struct kind *kind) {
    return kind->row->device_plus_one <= LIMIT_DEVICES ? kind->row->device_plus_one - 1 : -1;
}

/* A call that has all that the kind says of its calls, and nothing else. */
struct call kind_as_call(const struct kind *kind);
