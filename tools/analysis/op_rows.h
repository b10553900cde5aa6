/* Gives each shape its row among the operations of a run. For ops.c. */
#pragma once

#include "tools/analysis/ops.h"

enum {
    MAX_OPS = 16384, /* beyond these, only a costly one gets a row of its own */
    COSTLY_OPS = 1024,
};

/* Equal for the calls of one operation, whatever their range. */
uint64_t op_identity(const struct op_draft *draft, const struct function *function);

/* Adds the operation if it is new. NULL if there is no room. */
struct op *ops_get(struct ops *ops, const struct op_draft *draft, const struct function *function, const char *range,
                   bool is_costly);

/* The one row for all that differ from this call only in their sizes and algorithms. It takes in the draft's sizes. */
struct op *ops_get_merged(struct ops *ops, const struct op_draft *draft, const struct call *call, const char *range);
