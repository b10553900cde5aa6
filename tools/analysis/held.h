/* What a process held at some time, whatever the events before that lack. */
#pragma once

#include "tools/trace/process.h"

struct held {
    struct allocation_row row;
    int64_t freed_ns; /* INT64_MAX if it never was */
};

/* The oldest first. `items` is released with free(). */
struct held_list {
    struct held *items;
    size_t count;
};

/* It is what the table still has, and what later events free, of all that was made by then. */
struct held_list held_at(struct process *process, int64_t time_ns, size_t limit);
