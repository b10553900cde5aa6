/* Ranks the kernels that may have killed a context. */
#pragma once

#include "tools/diagnose/bad_pointers.h"

struct culprit {
    struct launches launches;
    struct bad_pointer pointer;
    int score;
    bool was_running; /* by device timing, when the context died */
    bool asserts;     /* it is known to, and the status is an assertion's */
    bool is_new;      /* it had never run to a clean synchronisation, while others had */
    bool has_grown;   /* it had, but only with fewer threads */
    bool was_due;     /* by the times of earlier steps, it ran at about the moment that the fault was reported */
};

enum confidence {
    CONFIDENCE_NONE,
    CONFIDENCE_LIKELY,
    CONFIDENCE_CERTAIN
};

/* `items` is released with free(). */
struct culprits {
    struct culprit *items; /* the likeliest first */
    size_t count;
    enum confidence confidence; /* in the first */
};

/* `device` may be -1. `status` is the driver's. `wait` reported the fault, and is NULL if a launch ran into it. */
struct culprits culprits_rank(struct pending *pending, const struct inquiry *inquiry, int device, int status,
                              const struct interval *wait);

static inline bool culprit_has_ended(const struct culprit *culprit) {
    return culprit->launches.unreported <= 0 && !culprit->was_running;
}
