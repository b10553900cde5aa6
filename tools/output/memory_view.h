/* The memory of one device in one process. `ops` must be sorted by workspace. */
#pragma once

#include "tools/model/analysis.h"
#include "tools/output/json.h"
#include "tools/output/terminal.h"

void memory_write(struct json *json, const char *key, const struct process_analysis *result,
                  const struct device *device, const struct ops *ops);

/* `rows` limits each table. */
void memory_print(const struct terminal *terminal, const struct process_analysis *result, const struct device *device,
                  const struct ops *ops, size_t rows);

const char *allocation_kind_name(enum allocation_kind kind);

/* Whether an operation is known to have used a workspace on this device. */
static inline bool op_has_workspace_on(const struct op *op, const struct device *device) {
    return op_workspace(op) > 0 && device->index >= 0 && device->index < 64 && op->devices >> device->index & 1;
}
