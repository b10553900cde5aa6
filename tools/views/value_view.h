/* Values and shapes, as JSON or as plain text. */
#pragma once

#include "tools/libraries/cudnn/tensor.h"
#include "tools/render/json.h"

void value_write(struct json *json, const char *key, struct value value);

/* A list, or null. */
void dims_write(struct json *json, const char *key, const struct dims *dims);

/* "8×3×224×224", or "unknown". */
void dims_add_text(struct text *text, const struct dims *dims);

/* "8×3×224×224 fp16 NHWC". */
void tensor_add_text(struct text *text, const struct tensor *tensor);
