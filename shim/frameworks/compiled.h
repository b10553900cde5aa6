/* The functions that a framework compiles: which is which, how often each is compiled again, and what had changed. */
#pragma once

#include "common/span.h"

#include <stdint.h>

/* The layer of a function that the calling thread calls from `site`, or 0 once there are too many. */
uint32_t compiled_function(struct span name, uint32_t site);

/* Of the arrays that a function is called with: for each its rank, and then its dimensions. */
struct shapes {
    int64_t *words;
    size_t count, capacity;
};

/* Does nothing once one has not fitted. */
void shapes_add(struct shapes *shapes, const int64_t *dimensions, size_t rank);

/* `site` has the function as its layer. */
void compiled_note(uint32_t site, uint64_t ns, const struct shapes *shapes);

void compiled_after_fork(void);
