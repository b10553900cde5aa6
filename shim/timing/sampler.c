#include "shim/timing/sampler.h"

#include "shim/base/hash.h"
#include "shim/base/pages.h"
#include "shim/record/kinds.h"

enum {
    FEWEST_TIMES = 12,
    LEAST_SAMPLES = 24,          /* in each stretch as long as all before it */
    SAMPLES_PER_VARIANCE = 6000, /* keeps the error of a total near 1% */
    TIME_PER_SAMPLE_NS = 250000, /* of device work, against which a pair of events costs about 2% */
    LONGEST_GAP = 128,
    SMOOTHING = 4,
};

/* Threads may race here, which only moves a sample. */
struct samples {
    struct kind_row *kind;
    uint64_t next_due; /* once the kind has this many calls */
    uint64_t times;    /* that have come back */
    float recent_ns, mean_ns, variance;
};

struct samples *samples_of(const struct open_call *call) {
    struct kind_row *kind = call->kind;
    if (!kind || kind->flags & (KIND_COARSE | KIND_UNSIZED))
        return NULL;
    struct samples *samples = (struct samples *)LOAD(kind->scratch[SCRATCH_OF_SOURCE]);
    if (!samples && (samples = arena_allocate(sizeof *samples))) {
        samples->kind = kind;
        STORE(kind->scratch[SCRATCH_OF_SOURCE], (uintptr_t)samples);
    }
    return samples;
}

/* Work is timed more often the longer it takes and the more it varies. */
static uint64_t usual_gap(const struct samples *samples, uint64_t calls) {
    float mean = samples->mean_ns + 1,
          wanted = LEAST_SAMPLES + SAMPLES_PER_VARIANCE * samples->variance / (mean * mean);
    float gap = (float)calls / wanted, affordable = TIME_PER_SAMPLE_NS / mean;
    gap = gap < affordable ? gap : affordable;
    return gap < 1 ? 1 : gap < LONGEST_GAP ? (uint64_t)gap : LONGEST_GAP;
}

/* At random, so as not to fall into step with the program. */
bool samples_are_due(struct samples *samples, struct open_call *call) {
    uint64_t calls = kind_calls(samples->kind) + 1, next_due = samples->next_due;
    bool is_known = samples->times >= FEWEST_TIMES, is_due = calls > next_due || !is_known;
    if (is_due)
        samples->next_due = next_due =
            calls + hash_mix((uintptr_t)samples, calls) % (2 * usual_gap(samples, calls) - 1);
    call->repeats_allowed = is_known ? (uint32_t)(next_due - calls) : 0;
    call->marks.is_untimed = !is_due && LOAD(samples->kind->estimate.usual_ns);
    return is_due;
}

static void renew_estimate(struct kind_row *kind, const struct activity_event *measured) {
    struct estimate *estimate = &kind->estimate;
    uint64_t untimed = LOAD(kind->calls[1]);
    estimate->ns = kind_estimated_ns(estimate, untimed);
    estimate->calls = untimed;
    estimate->work = (uint8_t)measured->work;
    estimate->kernel_plus_one = (uint32_t)measured->kernel_plus_one;
    estimate->device_plus_one = (uint16_t)measured->device_plus_one;
    STORE(estimate->usual_ns, measured->usual_ns);
}

void samples_add(struct samples *samples, struct activity_event *measured) {
    enum {
        REMEMBERED_TIMES = 1024
    };
    /* The first may have loaded its code, so the second starts afresh. */
    uint64_t count = samples->times++;
    float ns = (float)measured->nanoseconds, weight = 1.0F / (float)(count < 1                  ? 1
                                                                     : count < REMEMBERED_TIMES ? count
                                                                                                : REMEMBERED_TIMES);
    float difference = ns - samples->mean_ns;
    samples->recent_ns += (ns - samples->recent_ns) / (count < 2 ? 1.0F : SMOOTHING);
    samples->mean_ns += weight * difference;
    samples->variance = (1 - weight) * (samples->variance + weight * difference * difference);
    measured->sampled_kind = samples->kind->header.number;
    measured->usual_ns = (uint64_t)(samples->recent_ns + 0.5F);
    renew_estimate(samples->kind, measured);
}
