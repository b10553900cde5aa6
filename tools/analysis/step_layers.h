/* Tells layers from steps. Both are turns of a loop, and layers are the ones that lie inside one pass through a model.
 */
#pragma once

#include "tools/analysis/step_repeats.h"

/*
 * By the stacks: sets `is_layer` on all that happens inside a call of a model, a constructor or a backward pass. Each
 * SAME_MODEL then counts the calls of its model. The process must be loaded, and have no reader open.
 */
void layers_find_in_frameworks(struct repeats *repeats, struct process *process);

/*
 * By the order of the work: if the loop has no wait or copy in it, and other kernels come once before and once after
 * each run of it, gives one that comes before. Else NULL.
 */
const struct repeat *layers_find_pass(const struct repeats *repeats, const struct repeat *loop);
