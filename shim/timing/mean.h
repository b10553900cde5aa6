/*
 * The usual time of some work, from batches of measured times.
 *
 * Say a kernel has taken 100 ± 30 µs. A batch of 25 with a mean of 110 µs is just noise, and is pooled with what is
 * known. One of 200 µs is a change, and replaces it. A single time of a second is a stall, and is left out, since the
 * mean will stand for thousands of calls. All zeros is an empty one.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct mean {
    float ns, variance;
    float weight; /* the number of times that it rests on */
    float longest_ns;
    struct batch {
        uint32_t count;
        float longest_ns, second_ns;
        double sum, squares;
    } batch;
};

void mean_add(struct mean *mean, float ns);

/* Takes in the batch, unless that is too small to say anything new. */
void mean_end_batch(struct mean *mean);

/* Whether one time suggests a change. */
bool mean_is_far_from(const struct mean *mean, float ns);
