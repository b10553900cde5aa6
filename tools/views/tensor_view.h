/* Who held a device, and what a framework's tensors held. */
#pragma once

#include "tools/analysis/holders.h"
#include "tools/render/listing.h"

extern const struct table holder_table; /* rows are struct held_tensors */

/* Getters of a member that is a struct tensors *. */
cell_getter get_tensor_peak, get_pool_limit, get_tensors_live, get_tensor_lines, get_refusal, get_tensor_timeline;

/* Of a member that is a struct holders. */
cell_getter get_holders;

/* `tensors` may be NULL. */
void holders_print(const struct terminal *terminal, const struct holders *holders, const struct tensors *tensors,
                   struct excerpt excerpt);
