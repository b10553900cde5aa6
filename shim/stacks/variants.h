/* Numbers the layers of models, and the variants that they and the phases give a site. format.h says what those are. */
#pragma once

#include "common/format.h"
#include "common/span.h"

/*
 * A layer's number, or 0 once there are too many. A whole model has no parent, and no name unless it is a compiled
 * function. `shape` tells it from other models of its type.
 */
uint32_t layer_number(uint32_t parent, struct span name, struct span type, uint64_t shape);
uint32_t layer_parent(uint32_t layer);

/* The site's stack in that layer, which may be 0, and phase. Without room it is in an outer layer, or in none. */
uint32_t variant_site(uint32_t site, uint32_t layer, enum phase phase);
uint32_t variant_layer(uint32_t site);

void variants_after_fork(void);
