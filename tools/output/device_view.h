/* Devices and the work that they got. */
#pragma once

#include "tools/model/analysis.h"
#include "tools/output/json.h"
#include "tools/output/terminal.h"

/* Who it is, as members of an open object. */
void device_write_identity(struct json *json, const struct process *process, const struct device *device);

/* A list of every process's devices, with their work, streams and peak memory. */
void devices_write(struct json *json, const char *key, const struct analysis *analysis);

/* Prints a heading and a table, if there are any. Where several processes have devices, unused ones are left out. */
void devices_print(const struct terminal *terminal, const struct analysis *analysis, size_t rows);
