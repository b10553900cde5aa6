/* One row for a layer whose shapes vary, as with the length of a sentence. */
#pragma once

#include "tools/analysis/ops.h"

/*
 * A copy for showing, which points into `ops`. Four or more operations of one line that differ in one size, or that
 * share their filter, become one, whose shape has each size's range in words.
 */
struct ops ops_fold(const struct ops *ops);
void folded_ops_free(struct ops *folded);
