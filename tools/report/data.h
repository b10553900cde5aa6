/* Everything that the report shows, as one JSON object of bounded size. */
#pragma once

#include "tools/render/json.h"
#include "tools/trace/run.h"

/* Reads the run. */
void report_data_write(struct json *json, const struct run *run);
