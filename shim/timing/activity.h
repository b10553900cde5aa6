/* One finished piece of device work, on its way into the trace. */
#pragma once

#include "shim/record/lane.h"

/* The call that work belongs to. */
struct origin {
    uint64_t serial;
    struct kind_row *kind; /* or NULL */
    uint32_t site;
    uint16_t lane_plus_one, function_plus_one; /* 0 if no call is known */
};

/* The outermost call of device work that is open in the lane, or else the outermost call. */
struct origin activity_origin(const struct lane *lane);

void activity_set_origin(struct activity_event *activity, struct origin origin);

/* The library's call that a kernel of a graph was captured in. */
struct captured_call {
    uint32_t kind; /* or 0 */
    bool is_first_kernel;
};

/* Adds it to the totals too, and gives the piece that has them, or NULL. `kind` is its origin's. */
struct kind_row *activity_write(struct lane *lane, struct activity_event *activity, struct kind_row *kind,
                                struct captured_call captured);

/* Tells the reader what the kind's untimed calls take from now on. */
void activity_announce_estimate(struct lane *lane, const struct kind_row *kind);

void activities_lost(uint64_t count);

/* By the rate of the clock so far. */
double ticks_per_ns(void);
