#include "shim/timing/sampler.h"

#include "common/block.h"
#include "shim/base/hash.h"
#include "shim/base/map.h"
#include "shim/base/pages.h"
#include "shim/device/state.h"

enum {
    MOST_STRATA = 1 << 16,
    FEWEST_TIMES = 12,
    LEAST_SAMPLES = 24,          /* in each stretch as long as all before it */
    SAMPLES_PER_VARIANCE = 6000, /* keeps the error of a total near 1% */
    TIME_PER_SAMPLE_NS = 250000, /* of device work, against which a pair of events costs about 2% */
    LONGEST_GAP = 128,
    SMOOTHING = 4,
    QUEUES = 64,
};

/* Threads may race here, which only moves a sample. */
struct stratum {
    uint64_t seen, next_due;
    uint64_t times; /* that have come back */
    float recent_ns, mean_ns, variance;
    uint32_t kernel_plus_one;
    uint16_t device_plus_one;
    uint8_t kind;
};

static struct map strata;
static unsigned stratum_count;

/* When the work that a stream has been given should end. */
static struct queue {
    const void *stream;
    uint64_t busy_until;
} queues[QUEUES];

static float tick_rate;

/* A launch's grid and a copy's size say how much work it is. */
static uint64_t size_of(const struct call *call) {
    const struct function *function = call->function;
    uint64_t hash = call_does(call, TRAIT_GRAPH_LAUNCH) ? call_argument(call, 0) : 0;
    for (int i = 0; i < function->parameter_count; i++)
        if (function->shape_numbers >> i & 1 || function->steps[i].kind == STEP_BYTES)
            hash = hash * 0x100000001b3 + call_argument(call, i);
    uint32_t grid[3];
    if (function->config_parameter != NO_PARAMETER &&
        peek(&call->thread->readable, grid, call_pointer(call, function->config_parameter), sizeof grid))
        hash = checksum(grid, sizeof grid);
    return hash;
}

struct stratum *stratum_of(const struct call *call) {
    struct origin origin = activity_origin(call->lane);
    uint64_t kernel = call_does(call, TRAIT_LAUNCH) ? device_state(call->thread)->kernel : 0;
    uint64_t key = hash_mix((uint64_t)origin.site << 32 | call->function->id << 16 | (uint16_t)call->lane->device,
                            origin.shape > SHAPE_OF_A_TRIAL ? origin.shape : size_of(call));
    key = hash_mix(key, kernel);
    struct stratum *stratum = (struct stratum *)map_get(&strata, key);
    if (UNLIKELY(!stratum) && LOAD(stratum_count) < MOST_STRATA && (stratum = arena_allocate(sizeof *stratum))) {
        FETCH_ADD(stratum_count, 1);
        map_put(&strata, key, (uintptr_t)stratum);
    }
    return stratum;
}

/* Work is timed more often the longer it takes and the more it varies. */
static uint64_t usual_gap(const struct stratum *stratum) {
    float mean = stratum->mean_ns + 1,
          samples = LEAST_SAMPLES + SAMPLES_PER_VARIANCE * stratum->variance / (mean * mean);
    float gap = (float)stratum->seen / samples, affordable = TIME_PER_SAMPLE_NS / mean;
    gap = gap < affordable ? gap : affordable;
    return gap < 1 ? 1 : gap < LONGEST_GAP ? (uint64_t)gap : LONGEST_GAP;
}

/* At random, so as not to fall into step with the program. */
bool stratum_is_due(struct stratum *stratum) {
    if (stratum->seen++ < stratum->next_due && stratum->times >= FEWEST_TIMES)
        return false;
    stratum->next_due = stratum->seen + hash_mix((uintptr_t)stratum, stratum->seen) % (2 * usual_gap(stratum) - 1);
    return true;
}

void stratum_add_time(struct stratum *stratum, const struct activity_event *measured) {
    enum {
        REMEMBERED_TIMES = 1024
    };
    stratum->kind = (uint8_t)measured->kind;
    stratum->kernel_plus_one = (uint32_t)measured->kernel_plus_one;
    stratum->device_plus_one = (uint16_t)measured->device_plus_one;
    /* The first may have loaded its code, so the second starts afresh. */
    uint64_t count = stratum->times++;
    float ns = (float)measured->nanoseconds, weight = 1.0F / (float)(count < 1                  ? 1
                                                                     : count < REMEMBERED_TIMES ? count
                                                                                                : REMEMBERED_TIMES);
    float difference = ns - stratum->mean_ns;
    stratum->recent_ns += (ns - stratum->recent_ns) / (count < 2 ? 1.0F : SMOOTHING);
    stratum->mean_ns += weight * difference;
    stratum->variance = (1 - weight) * (stratum->variance + weight * difference * difference);
    if (!(count & (count - 1)))
        tick_rate = (float)ticks_per_ns();
}

static struct queue *queue_of(const void *stream) {
    struct queue *queue = &queues[hash_mix(0, (uintptr_t)stream) % QUEUES];
    if (queue->stream != stream)
        *queue = (struct queue){stream, 0};
    return queue;
}

/* Returns when it should start. */
static uint64_t occupy(const struct stratum *stratum, const struct call *call, void *stream) {
    struct queue *queue = queue_of(stream);
    uint64_t start = queue->busy_until > call->lane->ticks ? queue->busy_until : call->lane->ticks;
    queue->busy_until = start + (uint64_t)(stratum->recent_ns * tick_rate);
    return start;
}

void stratum_occupy(const struct stratum *stratum, const struct call *call, void *stream) {
    if (stratum)
        occupy(stratum, call, stream);
}

void stratum_estimate(const struct stratum *stratum, const struct call *call, void *stream) {
    struct activity_event estimate = {.source = SOURCE_ESTIMATE,
                                      .kind = stratum->kind,
                                      .device_plus_one = stratum->device_plus_one,
                                      .stream = (uintptr_t)stream,
                                      .start_ticks = occupy(stratum, call, stream),
                                      .nanoseconds = (uint64_t)(stratum->recent_ns + 0.5F),
                                      .kernel_plus_one = stratum->kernel_plus_one,
                                      .seen = stratum->kind == ACTIVITY_KERNEL ? LAUNCH_SEEN : LAUNCH_UNSAID};
    activity_set_origin(&estimate, activity_origin(call->lane));
    if (estimate.nanoseconds)
        activity_write(call->lane, &estimate);
}

void sampler_note_idle(void *stream) {
    for (struct queue *queue = stream ? queue_of(stream) : queues; queue < queues + QUEUES; queue++) {
        queue->busy_until = 0;
        if (stream)
            break;
    }
}
