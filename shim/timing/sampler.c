#include "shim/timing/sampler.h"

#include "shim/base/hash.h"
#include "shim/base/pages.h"
#include "shim/record/kinds.h"
#include "shim/timing/estimates.h"
#include "shim/timing/mean.h"

enum {
    BATCH = 8,
    LEAST_SAMPLES = 32,           /* in each stretch as long as all before it */
    TIME_PER_SAMPLE_NS = 2000000, /* of device work, against which a pair of events costs about 1% */
    LONGEST_GAP = 256,
    OUTLIER_FACTOR = 4, /* of its batch's median */
    JITTER_NS = 2000,

    /* The budget of all kinds together. */
    NS_PER_PAIR = 500000,
    PAIRS_SAVED_UP = 8192,
};

/* Threads may race here, which only moves a sample. */
struct samples {
    struct kind_row *kind;
    uint64_t next_due; /* once the kind has this many calls */
    uint32_t hurried;  /* calls that are due in a row, to see whether the time has changed */
    uint32_t count;
    bool is_known, is_in_doubt;
    float times[BATCH];
    struct mean mean;
};

struct samples *samples_of(const struct open_call *call) {
    struct kind_row *kind = call->kind;
    struct samples *samples = kind ? (struct samples *)LOAD(kind->scratch[SCRATCH_OF_SOURCE]) : NULL;
    if (kind && !samples && (samples = arena_allocate(sizeof *samples))) {
        samples->kind = kind;
        STORE(kind->scratch[SCRATCH_OF_SOURCE], (uintptr_t)samples);
    }
    return samples;
}

/* Work that has no estimate at all may use what the rest must leave. */
static bool spend_on_pair(bool is_needed) {
    static uint64_t paid_until_ns;
    const uint64_t saved_ns = (uint64_t)PAIRS_SAVED_UP * NS_PER_PAIR;
    uint64_t now = clock_monotonic_ns(), until = LOAD(paid_until_ns);
    if (until > now + (is_needed ? 2 : 1) * saved_ns)
        return false;
    STORE(paid_until_ns, (until > now ? until : now) + NS_PER_PAIR);
    return true;
}

/* Noise has no say in this, or a busy machine would have everything timed. */
static uint64_t usual_gap(const struct samples *samples, uint64_t calls) {
    uint64_t gap = calls / LEAST_SAMPLES, affordable = TIME_PER_SAMPLE_NS / (samples_usual_ns(samples) + 1);
    gap = gap < affordable ? gap : affordable;
    return gap < 1 ? 1 : gap < LONGEST_GAP ? gap : LONGEST_GAP;
}

/* At random, so as not to fall into step with the program. */
MAY_RACE bool samples_are_due(struct samples *samples, struct open_call *call) {
    struct kind_row *kind = samples->kind;
    uint64_t calls = kind_calls(kind) + 1;
    bool is_due = calls > samples->next_due || samples->hurried, has_estimate = LOAD(kind->estimate.usual_ns);
    if (is_due) {
        samples->hurried -= samples->hurried > 0;
        samples->next_due = calls + hash_mix((uintptr_t)samples, calls) % (2 * usual_gap(samples, calls) - 1);
        is_due = spend_on_pair(!has_estimate && !estimate_can_be_borrowed(kind));
    }
    if (!is_due && !has_estimate && !LOAD(kind->calls[0]))
        has_estimate = estimate_borrow(kind);
    call->repeats_allowed = has_estimate && !samples->hurried ? (uint32_t)(samples->next_due - calls) : 0;
    call->marks.is_untimed = !is_due;
    return is_due;
}

/* The lower of two in the middle, since noise only ever adds. */
static float median_of(const float *times, unsigned count) {
    for (unsigned i = 0; i < count; i++) {
        unsigned less = 0, same = 0;
        for (unsigned j = 0; j < count; j++) {
            less += times[j] < times[i];
            same += times[j] == times[i];
        }
        if (less <= (count - 1) / 2 && less + same > (count - 1) / 2)
            return times[i];
    }
    return times[0];
}

/* Until a first batch is whole, the mean is worked out anew from what there is. */
static void take_batch(struct samples *samples, unsigned count) {
    float most_ns = OUTLIER_FACTOR * median_of(samples->times, count) + JITTER_NS;
    if (!samples->is_known)
        samples->mean = (struct mean){0};
    for (unsigned i = 0; i < count; i++)
        if (samples->times[i] <= most_ns)
            mean_add(&samples->mean, samples->times[i]);
    mean_end_batch(&samples->mean);
}

MAY_RACE void samples_add(struct samples *samples, struct activity_event *measured) {
    float ns = (float)measured->nanoseconds, off_ns = ns - samples->mean.ns;
    if (samples->is_known && !samples->is_in_doubt && (off_ns > JITTER_NS || off_ns < -JITTER_NS) &&
        mean_is_far_from(&samples->mean, ns)) {
        samples->is_in_doubt = true;
        samples->count = 0;
        samples->hurried = BATCH - 1;
        STORE(samples->kind->full_from, 0);
    }
    unsigned count = samples->count % BATCH + 1;
    samples->times[count - 1] = ns;
    samples->count = count % BATCH;
    if (count == BATCH || !samples->is_known) {
        take_batch(samples, count);
        samples->is_known = count == BATCH;
        samples->is_in_doubt = false;
        estimate_renew(samples->kind, samples->mean.ns,
                       &(struct kind_row){.work = (uint8_t)measured->work,
                                          .kernel_plus_one = (uint32_t)measured->kernel_plus_one,
                                          .device_plus_one = (uint16_t)measured->device_plus_one});
    }
    measured->sampled_kind = samples->kind->header.number;
    measured->usual_ns = samples_usual_ns(samples);
}

uint64_t samples_usual_ns(const struct samples *samples) {
    return LOAD(samples->kind->estimate.usual_ns);
}
