/* The memory of one device in one process. */
#pragma once

#include "tools/views/device_view.h"
#include "tools/views/rank_blocks.h"

extern const struct table memory_table;         /* rows are struct device, and the whole is a struct device_owner */
extern const struct table allocation_table;     /* rows are struct allocation */
extern const struct table failed_request_table; /* rows are struct failed_request */
extern const struct table workspace_table;      /* rows are struct op */
extern const struct table copy_table; /* rows are struct copy_total, and the whole is an enum direction or NULL */

/* The excerpt is of each table, so its columns are "all" or NULL. */
extern const struct block_view memory_blocks;

struct op_list {
    const struct op **items;
    size_t count;
};

/* The operations that are known to have used a workspace on a device, the largest first. Release with free(items). */
struct op_list workspace_users(const struct ops *ops, const struct device *device);
