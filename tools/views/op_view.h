/* Operations, their shapes, and the searches for their algorithms. */
#pragma once

#include "tools/analysis/ops.h"
#include "tools/render/listing.h"

/* Rows are struct op and struct search, and the whole is their struct ops. */
extern const struct table op_table, search_table;
extern const struct table candidate_table;

/* Prints them in their present order. With `brief`, only the main columns. */
void ops_print(const struct terminal *terminal, const struct ops *ops, struct excerpt excerpt, bool brief);
void search_print(const struct terminal *terminal, const struct ops *ops, const struct search *search,
                  const char *columns);

/* Makes a cell the list of a search's candidates. The search may be NULL. */
void cell_candidates(struct cell *cell, const struct ops *ops, const struct search *search);

/* "x 8×3×224×224 fp16 NHWC, w 64×3×7×7, stride 2". Not escaped. */
void op_shape_add_text(struct text *text, const struct op_shape *shape);

/* Of a struct op_shape. */
cell_getter get_shape_kind, get_shape_text, get_shape_fields;

/* "IMPLICIT_GEMM" for CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, but "ALGO_1" where only a number follows. */
const char *algorithm_short_name(const char *name);
