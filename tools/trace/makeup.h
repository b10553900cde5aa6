/*
 * What one call of a kind runs, where that is more than a kernel of its own: a graph, say, or a convolution with its
 * transposes. Such a call gets one estimate, and the totals of those are shared out among its pieces.
 */
#pragma once

#include "tools/trace/kinds.h"

#include <math.h>

struct makeup_part {
    const struct kind *piece;
    double runs, share; /* in each call, and of its time */
};

struct makeup {
    VECTOR(struct makeup_part) parts;
    int64_t unseen_launches;      /* in each call, which no call of their own counts */
    double timed_calls, timed_ns; /* by events, if it is from a capture */
    bool is_from_capture;         /* and so holds for timed calls too, since events do not tell its kernels apart */
    bool has_shares;
};

/* Gives the kinds theirs. */
void makeups_link(struct kinds *kinds);
void makeup_free(struct makeup *makeup); /* accepts NULL */

/* The makeup that has to count this call's kernels, since no record will. Or NULL. */
static inline const struct makeup *makeup_to_count(const struct call *call) {
    const struct makeup *makeup = call->kind ? call->kind->makeup : NULL;
    return makeup && (makeup->is_from_capture || call->is_untimed) && call_succeeded(call) ? makeup : NULL;
}

/* A share of a count or of a time. */
static inline uint64_t makeup_rounded(double number) {
    return number < (double)INT64_MAX ? (uint64_t)llround(number) : INT64_MAX;
}

/* Whether its time is to be shared out. */
static inline bool makeup_shares_out(const struct kind *kind, enum activity_kind work) {
    return work == ACTIVITY_SPAN && kind && kind->makeup && kind->makeup->has_shares;
}
