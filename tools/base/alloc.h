/* Allocation that cannot fail, and growing arrays. */
#pragma once

#include "common/count.h"

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

/* Zeroed. Like the others, ends the program with one line when memory runs out. */
void *allocate(size_t size) __attribute__((returns_nonnull, malloc));
void *reallocate(void *old, size_t size) __attribute__((returns_nonnull));
char *string_copy(const char *text) __attribute__((returns_nonnull));
char *string_format(const char *format, ...) __attribute__((returns_nonnull, format(printf, 1, 2)));

/* A growing array. All zeros is an empty one, and free(items) releases it. */
#define VECTOR(type)  \
    struct {          \
        type *items;  \
        size_t count; \
    }

/* Appends a zeroed item and gives its address, which holds until the next push. */
#define VECTOR_PUSH(vector)                                                                             \
    ((vector).items = vector_grow((vector).items, (vector).count, sizeof(__typeof__(*(vector).items))), \
     &(vector).items[(vector).count++])

#define VECTOR_SORT(vector, compare) \
    ((vector).count > 1 ? qsort((vector).items, (vector).count, sizeof(__typeof__(*(vector).items)), compare) : (void)0)

void *vector_grow(void *items, size_t count, size_t item_size) __attribute__((returns_nonnull));

/* -1, 0 or 1, for sorting. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}
