/*
 * The work that each stream was given and may not have finished, and the time that launches spend blocked behind it.
 *
 * A launch takes 3 to 18 µs, until about 1,000 pieces of work are queued. From then on each one waits for the device to
 * finish an earlier one: behind kernels of 200 µs, a launch lasts 200 µs, of which 195 are waiting. No call says so,
 * and a launch is also slow when it loads its kernel or loses its CPU. So the time beyond what its function usually
 * takes counts as waiting only if so much was submitted since the last wait that the queue may be full. Device times
 * come later. If they show that the device was keeping up, that waiting is taken back.
 */
#pragma once

#include "tools/analysis/kernel_tracker.h"
#include "tools/state/work.h"

enum {
    QUEUE_DEPTH = 1024,
    SHALLOWEST_FULL_QUEUE = 256, /* events take places too, and the program's are not counted here */
    QUEUE_KEPT = 4096,
};

/* A kernel, a copy, a memset or a graph. The kernels of a library's call share all but their name. */
struct queued {
    const struct function *function;
    int64_t kernel; /* or -1 */
    uint64_t call_id;
    int64_t start_ns;
    uint32_t site;
};

struct queue {
    struct place place;
    uint64_t submitted, drained;      /* the second is what a wait has vouched for */
    uint64_t load;                    /* places that the rest may take */
    struct queued latest[QUEUE_KEPT]; /* see queue_at */
};

/* A change in the waiting of one call. It is negative where it takes that back. */
struct blocking {
    int64_t ns;
    int64_t start_ns, end_ns;
    const struct stack *stack;
};

/* Whether the latest work that was measured started soon after its call. */
enum pace {
    PACE_UNKNOWN,
    PACE_KEEPING_UP,
    PACE_BEHIND,
};

struct queues {
    const struct objects *objects;
    VECTOR(struct queue *) all;
    struct queue *current;     /* of the latest work */
    uint64_t load;             /* of all of them */
    struct map reported;       /* by the device's name for a stream, the last work that it has timed */
    VECTOR(int64_t) firsts_ns; /* by kernel, when it was first launched, plus one */
    int64_t *usual_ns;         /* by function->index, on a short queue */
    struct history blocked;    /* calls whose waiting may still be taken back */
    enum pace pace;
    struct blocking latest; /* what the current event changed */
};

void queues_init(struct queues *queues, const struct objects *objects);
void queues_free(struct queues *queues);

/* For an outermost call of device work, and for a launch inside one. */
void queues_add_work(struct queues *queues, const struct call *call, struct place place);
void queues_add_inner_launch(struct queues *queues, const struct call *call);

/* For a call with one of TRAITS_MAY_DRAIN. */
#define TRAITS_MAY_DRAIN (TRAIT_DRAINS_DEVICE | TRAIT_DRAINS_STREAM | TRAIT_POLL)
void queues_add_wait(struct queues *queues, const struct call *call);
void queues_add_activity(struct queues *queues, const struct activity *activity, const struct attribution *attribution);

/* `number` counts from 0, and must be among the last QUEUE_KEPT. */
static inline const struct queued *queue_at(const struct queue *queue, uint64_t number) {
    return &queue->latest[number % QUEUE_KEPT];
}

/* The number of the oldest kept work that neither a wait nor a device time shows to have finished. */
uint64_t queue_first_unfinished(const struct queues *queues, const struct queue *queue);

/* When a kernel was first launched, or -1. */
int64_t queues_first_launch_ns(const struct queues *queues, int64_t kernel);
