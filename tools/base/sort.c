#include "tools/base/sort.h"

#include "tools/base/alloc.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static int64_t time_of(const void *item) {
    return *(const int64_t *)item;
}

static int compare_times(const void *a, const void *b) {
    return COMPARE(time_of(a), time_of(b));
}

static void move_item(char *to, const char *from, size_t size) {
    for (size_t at = 0; at < size; at += sizeof(int64_t))
        memmove(to + at, from + at, sizeof(int64_t));
}

/* The late ones are taken out, sorted alone, and merged back in from the end. */
void sort_by_time(void *items, size_t count, size_t size) {
    if (count < 2)
        return;
    char *first = items, *end = first + count * size, *kept = first, *late = NULL, *late_end = NULL;
    while (kept + size < end && time_of(kept) <= time_of(kept + size))
        kept += size;
    for (char *item = kept; item < end; item += size) {
        bool is_late = kept > first && time_of(item) < time_of(kept - size);
        if (is_late && !late)
            late_end = late = reallocate(NULL, (size_t)(end - item));
        char **to = is_late ? &late_end : &kept;
        if (*to != item)
            move_item(*to, item, size);
        *to += size;
    }
    if (!late)
        return;
    qsort(late, (size_t)(late_end - late) / size, size, compare_times);
    while (late_end > late) {
        char **from = kept > first && time_of(kept - size) > time_of(late_end - size) ? &kept : &late_end;
        move_item(end -= size, *from -= size, size);
    }
    free(late);
}
