/* What a framework's tensors held. */
#pragma once

#include "tools/analysis/tensors.h"
#include "tools/render/listing.h"

extern const struct table holder_table; /* rows are struct held_tensors */

/* Getters of a member that is a struct tensors *. */
cell_getter get_tensor_peak, get_tensors_live, get_holders, get_tensor_lines, get_refusal, get_tensor_timeline;

/* The holders that have anything, the largest first. Returns how many. */
size_t holders_in_order(const struct tensors *tensors, const struct held_tensors *order[HOLDERS]);

/* Accepts NULL. */
void tensors_print(const struct terminal *terminal, const struct tensors *tensors, struct excerpt excerpt);
