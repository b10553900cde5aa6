/* One finished piece of device work, on its way into the trace. */
#pragma once

#include "shim/record/lane.h"

/* The call that work belongs to. */
struct origin {
    uint32_t lane_plus_one; /* 0 if no call is known */
    uint64_t serial;
};

/* The fields of an activity event, in its order. */
struct activity {
    uint64_t source, kind, lane_plus_one, serial, device_plus_one, stream;
    uint64_t start_ticks, nanoseconds, kernel_plus_one;
    uint64_t grid[3], block[3], bytes;
};

/* The outermost call of device work that is open in the lane, or else the outermost call. */
struct origin activity_origin(const struct lane *lane);

void activity_write(struct lane *lane, const struct activity *activity);
void activities_lost(uint64_t count);
