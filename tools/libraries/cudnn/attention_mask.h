/* Which of attention's scores a cuDNN graph computes. A kernel skips those that a causal mask hides. */
#pragma once

#include "tools/state/object.h"

enum attention_mask {
    MASK_NONE,
    MASK_CAUSAL,              /* a query sees the keys up to its own place */
    MASK_CAUSAL_BOTTOM_RIGHT, /* the same, with the last query aligned to the last key */
    MASK_PADDED,              /* by lengths that are on the device */
    MASK_BAND,                /* bounded by numbers that come only with the data */
    MASK_BLOCKS,              /* chosen by a tensor */
};

/* Of an operation graph, with the subgraph of its attention node. */
enum attention_mask attention_mask_of(const struct object *graph);
const char *attention_mask_name(enum attention_mask mask);

/* The scores of one head, or -1 if that depends on data. */
double attention_mask_scores(enum attention_mask mask, double queries, double keys);
