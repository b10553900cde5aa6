/* The grid and the block of a launch. */
#pragma once

#include "tools/trace/event.h"

/* All zeros is unknown. */
struct geometry {
    uint32_t grid[3], block[3];
};

/* Of a call with TRAIT_LAUNCH. */
struct geometry geometry_of_launch(const struct call *call);
struct geometry geometry_of_activity(const struct activity *activity);

static inline bool geometry_is_known(const struct geometry *geometry) {
    return geometry->grid[0] && geometry->block[0];
}
