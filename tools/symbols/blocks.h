/* The loops and branches that a line of the user's lies in, by the indentation of its source. */
#pragma once

#include "tools/symbols/sites.h"

enum block_sort {
    BLOCK_LOOP,
    BLOCK_OUTER_LOOP, /* the outermost */
    BLOCK_BRANCH,
    BLOCK_ON_RANK, /* an `if` that tests which rank this is */
};

struct source_block {
    const struct site *head;  /* NULL if there is none, or the source cannot be read */
    const struct site *frame; /* of the stack, that lies in it */
    int last_line;
    bool is_for; /* a loop that likely has an end of its own */
};

/* The innermost one around any of the user's frames. Accepts NULL. */
struct source_block block_around(const struct stack *stack, enum block_sort sort);

bool block_holds(struct source_block block, const struct stack *stack);
