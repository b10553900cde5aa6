/* Differences, for people and as JSON. */
#pragma once

#include "tools/diff/difference.h"
#include "tools/render/json.h"
#include "tools/render/terminal.h"

/* `limit` is the number of operations to show. */
void differences_print(const struct terminal *terminal, const struct differences *differences, size_t limit);
void difference_write(struct json *json, const struct difference *difference);
