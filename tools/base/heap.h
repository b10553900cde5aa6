/* A binary heap that merges sources by the time of their next item. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct heap_entry {
    int64_t time;
    size_t source; /* breaks ties, so that the order is always the same */
};

static inline bool heap_precedes(struct heap_entry a, struct heap_entry b) {
    return a.time < b.time || (a.time == b.time && a.source < b.source);
}

/* Restores the order after the entry at `at` has become later. */
static inline void heap_sink(struct heap_entry *heap, size_t count, size_t at) {
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap_precedes(heap[child + 1], heap[child]);
        if (!heap_precedes(heap[child], heap[at]))
            return;
        struct heap_entry moved = heap[at];
        heap[at] = heap[child];
        heap[child] = moved;
    }
}

static inline void heap_build(struct heap_entry *heap, size_t count) {
    for (size_t i = count / 2; i-- > 0;)
        heap_sink(heap, count, i);
}
