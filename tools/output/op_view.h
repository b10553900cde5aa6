/* Operations and the searches for their algorithms. */
#pragma once

#include "tools/model/ops.h"
#include "tools/output/json.h"
#include "tools/output/terminal.h"

/* "x 8×3×224×224 fp16 NHWC, w 64×3×7×7, stride 2". Not escaped. */
void op_shape_add_text(struct text *text, const struct op_shape *shape);

/* `op` and the shape's fields, as members of an open object. */
void op_shape_write(struct json *json, const struct op_shape *shape);

/* The object of `gputrace ops --json`. */
void op_write(struct json *json, const char *key, const struct ops *ops, const struct op *op);

/* Prints the first `rows` in their present order. With `brief`, only the main columns. */
void ops_print(const struct terminal *terminal, const struct ops *ops, size_t rows, bool brief);

void search_write(struct json *json, const char *key, const struct ops *ops, const struct search *search);
void search_print(const struct terminal *terminal, const struct ops *ops, const struct search *search);
