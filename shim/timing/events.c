#include "shim/timing/events.h"

#include "shim/base/pages.h"
#include "shim/device/driver.h"
#include "shim/device/state.h"
#include "shim/timing/activity.h"
#include "shim/timing/streams.h"

enum {
    MOST_CONTEXTS = 64,
    MOST_QUEUES = 256,
    MOST_PAIRS = 8192,
    COLLECTED_PER_CALL = 2,
    ANCHOR_LIFE_MS = 50
};

struct pool {
    void *context; /* NULL while unused */
    int device;
    unsigned generation;
    bool failed;
    struct timed_call *idle;
    struct timed_call *anchor; /* a finished one, from whose start those of the others are measured */
    uint64_t anchor_ticks;
    double ticks_per_ms;
};

struct timed_call {
    void *start, *stop; /* NULL until they are made */
    struct pool *pool;
    unsigned generation;
    void *stream;
    unsigned launches, other_work;
    struct activity_event activity;
    struct samples *samples; /* or NULL */
    struct kind_row *kind;   /* of its origin, or NULL */
    uint64_t submitted_ticks;
    struct timed_call *next;
};

/* Work on one stream finishes in order, so only the head of each queue is asked. */
struct queue {
    const struct pool *pool;
    const void *stream; /* for a per-thread stream, its thread */
    struct timed_call *head, *tail;
};

/* All under captures_lock, which also keeps a capture from beginning while results are collected. */
static struct pool pools[MOST_CONTEXTS];
static struct queue queues[MOST_QUEUES];
static struct timed_call *blank;
static unsigned pair_count, queue_count;
static bool may_have_pending; /* also read without the lock */

bool events_are_available(void) {
    return driver.cuEventCreate && driver.cuEventRecord && driver.cuEventQuery && driver.cuEventElapsedTime &&
           driver.cuStreamIsCapturing && driver.cuCtxGetCurrent;
}

static void push(struct timed_call **list, struct timed_call *timed) {
    timed->next = *list;
    *list = timed;
}

static struct timed_call *pop(struct timed_call **list) {
    struct timed_call *timed = *list;
    if (timed)
        *list = timed->next;
    return timed;
}

/* The events of a context that may be gone cannot even be destroyed. */
static void recycle(struct timed_call *timed) {
    if (timed->generation == timed->pool->generation && timed->stop) {
        push(&timed->pool->idle, timed);
        return;
    }
    timed->start = timed->stop = NULL;
    push(&blank, timed);
}

static struct pool *pool_of(void *context) {
    struct pool *unused = NULL;
    for (struct pool *pool = pools + MOST_CONTEXTS; pool-- > pools;) {
        if (pool->context == context)
            return pool;
        unused = pool->context ? unused : pool;
    }
    if (unused)
        *unused = (struct pool){.context = context, .device = -1, .generation = unused->generation};
    return unused;
}

static struct timed_call *take_pair(void *context) {
    struct pool *pool = pool_of(context);
    struct timed_call *timed = pool && !pool->failed ? pop(pool->idle ? &pool->idle : &blank) : NULL;
    if (pool && !pool->failed && !timed && pair_count < MOST_PAIRS && (timed = arena_allocate(sizeof *timed)))
        pair_count++;
    if (timed) {
        timed->pool = pool;
        timed->generation = pool->generation;
    }
    return timed;
}

/* An event belongs to the context that is current when it is made. */
static bool make_events(struct timed_call *timed, void *context, void *current) {
    if (context != current && DRIVER(cuCtxPushCurrent_v2, context) != 0)
        return false;
    if (timed->pool->device < 0)
        DRIVER(cuCtxGetDevice, &timed->pool->device);
    if (DRIVER(cuEventCreate, &timed->start, 0) == 0 && DRIVER(cuEventCreate, &timed->stop, 0) != 0) {
        DRIVER(cuEventDestroy_v2, timed->start);
        timed->stop = NULL;
    }
    if (context != current)
        DRIVER(cuCtxPopCurrent_v2, &context);
    return timed->stop != NULL;
}

static void give_up(struct timed_call *timed) {
    lock_take(&captures_lock);
    recycle(timed);
    lock_release(&captures_lock);
}

bool events_begin(const struct call *call, void *stream, struct samples *samples) {
    void *current = NULL;
    if (DRIVER(cuCtxGetCurrent, &current) != 0 || !current)
        return false;
    void *context = current;
    if (stream != STREAM_LEGACY && stream != STREAM_PER_THREAD && DRIVER(cuStreamGetCtx, stream, &context) > 0)
        return false;
    lock_take(&captures_lock);
    struct timed_call *timed = take_pair(context);
    lock_release(&captures_lock);

    int mode = driver_relax_capture();
    bool has_events = timed && (timed->stop || make_events(timed, context, current));
    uint64_t submitted_ticks = clock_ticks();
    bool began = has_events && DRIVER(cuEventRecord, timed->start, stream) == 0;
    driver_restore_capture(mode);
    if (!began) {
        activities_lost(1);
        if (timed)
            give_up(timed);
        else /* The pairs may all be waiting on streams that the program has stopped using. */
            events_collect(call->thread);
        return true;
    }
    timed->stream = stream;
    timed->samples = samples;
    timed->submitted_ticks = submitted_ticks;
    timed->launches = timed->other_work = 0;
    timed->activity = (struct activity_event){
        .source = SOURCE_EVENT, .device_plus_one = (uint32_t)(timed->pool->device + 1), .stream = (uintptr_t)stream};
    struct origin origin = activity_origin(call->lane);
    activity_set_origin(&timed->activity, origin);
    timed->kind = origin.kind;
    call->frame->observer_state = (uintptr_t)timed;
    device_state(call->thread)->timed_call = timed;
    return true;
}

/*
 * Events give only the time between two of them. Work starts no sooner than it is submitted, and has ended once it is
 * seen to have, so the anchor moves until both hold. Work on an idle device then pins it down.
 */
static uint64_t start_ticks_of(const struct timed_call *timed, float milliseconds) {
    struct pool *pool = timed->pool;
    float since_anchor = 0;
    if (!pool->anchor || DRIVER(cuEventElapsedTime, &since_anchor, pool->anchor->start, timed->start) != 0)
        return timed->submitted_ticks;
    uint64_t found = pool->anchor_ticks + (uint64_t)(int64_t)(since_anchor * pool->ticks_per_ms);
    uint64_t latest = clock_ticks() - (uint64_t)(milliseconds * pool->ticks_per_ms),
             start = found < latest ? found : latest;
    start = start > timed->submitted_ticks ? start : timed->submitted_ticks;
    pool->anchor_ticks += start - found;
    return start;
}

/* A float of milliseconds is exact only near its anchor. Returns the pair that is no longer needed, or NULL. */
static struct timed_call *renew_anchor(struct timed_call *timed) {
    struct pool *pool = timed->pool;
    struct timed_call *old = pool->anchor;
    if (!timed->activity.start_ticks || (old && (double)(int64_t)(timed->activity.start_ticks - pool->anchor_ticks) <
                                                    ANCHOR_LIFE_MS * pool->ticks_per_ms))
        return timed;
    pool->anchor = timed;
    pool->anchor_ticks = timed->activity.start_ticks;
    pool->ticks_per_ms = ticks_per_ns() * NS_PER_MS;
    return old;
}

/* Returns whether the head of the queue has been dealt with. */
static bool collect_head(struct thread *thread, struct queue *queue) {
    struct timed_call *timed = queue->head;
    int status = timed->pool->failed ? 1 : DRIVER(cuEventQuery, timed->stop);
    if (status == DRIVER_NOT_READY)
        return false;
    float milliseconds = 0;
    /* Any other failure is a dead context or a driver that is shutting down. */
    timed->pool->failed = status != 0;
    bool has_time =
        status == 0 && DRIVER(cuEventElapsedTime, &milliseconds, timed->start, timed->stop) == 0 && milliseconds > 0;
    if (has_time) {
        timed->activity.nanoseconds = (uint64_t)((double)milliseconds * 1e6 + 0.5);
        timed->activity.start_ticks = start_ticks_of(timed, milliseconds);
    }
    if (status == 0 && timed->samples)
        samples_add(timed->samples, &timed->activity);
    if (has_time)
        activity_write(thread_make_room(thread, 0) ? thread->lane : NULL, &timed->activity, timed->kind);
    else if (status != 0 || timed->activity.work != ACTIVITY_SPAN)
        activities_lost(1);
    if ((timed = renew_anchor(pop(&queue->head))))
        recycle(timed);
    return true;
}

static void collect(struct thread *thread, struct queue *first, size_t count, size_t most_of_each) {
    if (captures_are_open())
        return;
    int mode = driver_relax_capture();
    for (struct queue *queue = first; queue < first + count; queue++)
        for (size_t done = 0; done < most_of_each && queue->head && collect_head(thread, queue);)
            done++;
    driver_restore_capture(mode);
}

static struct queue *queue_of(const struct pool *pool, const void *stream) {
    struct queue *empty = NULL;
    for (struct queue *queue = queues; queue < queues + queue_count; queue++) {
        if (queue->head && queue->pool == pool && queue->stream == stream)
            return queue;
        empty = empty || queue->head ? empty : queue;
    }
    if (!empty && queue_count < MOST_QUEUES)
        empty = &queues[queue_count++];
    if (empty)
        *empty = (struct queue){pool, stream, NULL, NULL};
    return empty;
}

static void enqueue(struct thread *thread, struct timed_call *timed) {
    struct queue *queue = queue_of(timed->pool, timed->stream == STREAM_PER_THREAD ? thread : timed->stream);
    if (!queue) {
        activities_lost(1);
        recycle(timed);
        collect(thread, queues, queue_count, SIZE_MAX);
        return;
    }
    /* Before the new pair joins, which cannot be ready yet. */
    if (queue->head)
        collect(thread, queue, 1, COLLECTED_PER_CALL);
    timed->next = NULL;
    *(queue->head ? &queue->tail->next : &queue->head) = timed;
    queue->tail = timed;
    STORE(may_have_pending, true);
}

/* The time of a call is a kernel's only if that kernel is all that the call submitted. */
static void count_work(struct timed_call *timed, const struct call *call) {
    const struct lane *lane = call->lane;
    uint64_t traits = call->function->signature->traits;
    bool is_innermost = lane->slot->serial == call->frame->serial + 1 || !(timed->launches + timed->other_work);
    if (!is_innermost || (traits & TRAIT_COMPUTE) || call->result)
        return;
    if (traits & TRAIT_LAUNCH) {
        timed->launches++;
        timed->activity.kernel_plus_one = call_in_lane(call)->kernel_plus_one;
    } else {
        timed->other_work++;
    }
}

static void classify(struct timed_call *timed, uint64_t traits) {
    bool is_one_kernel = timed->launches == 1 && !timed->other_work;
    timed->activity.work = traits & TRAIT_COPY     ? ACTIVITY_COPY
                           : traits & TRAIT_MEMSET ? ACTIVITY_MEMSET
                           : is_one_kernel         ? ACTIVITY_KERNEL
                                                   : ACTIVITY_SPAN;
    if (timed->activity.work != ACTIVITY_KERNEL)
        timed->activity.kernel_plus_one = 0;
    else
        timed->activity.seen = LAUNCH_SEEN;
}

void events_end(const struct call *call) {
    struct device_state *state = device_state(call->thread);
    struct timed_call *timed = (struct timed_call *)call->frame->observer_state;
    if (state->timed_call)
        count_work(state->timed_call, call);
    if (!timed)
        return;
    state->timed_call = NULL;
    classify(timed, call->function->signature->traits);
    /* Another thread may have begun a capture that this stream has to keep out of. */
    bool recorded = !call->result && LOAD(timed->pool->generation) == timed->generation &&
                    (!captures_are_open() || stream_capture_state(timed->stream) == CAPTURE_NONE) &&
                    DRIVER(cuEventRecord, timed->stop, timed->stream) == 0;
    activities_lost(!recorded && !call->result);
    lock_take(&captures_lock);
    if (recorded && timed->pool->generation == timed->generation)
        enqueue(call->thread, timed);
    else
        recycle(timed);
    lock_release(&captures_lock);
}

void events_collect(struct thread *thread) {
    if (!LOAD(may_have_pending))
        return;
    lock_take(&captures_lock);
    collect(thread, queues, queue_count, SIZE_MAX);
    bool has_pending = false;
    for (unsigned i = 0; i < queue_count; i++)
        has_pending |= queues[i].head != NULL;
    STORE(may_have_pending, has_pending);
    lock_release(&captures_lock);
}

static void abandon_queues(const struct pool *pool) {
    for (struct queue *queue = queues; queue < queues + queue_count; queue++)
        while (queue->head && (!pool || queue->pool == pool)) {
            activities_lost(1);
            recycle(pop(&queue->head));
        }
}

static void drop_pool(struct pool *pool) {
    abandon_queues(pool);
    if (pool->anchor)
        push(&pool->idle, pool->anchor);
    STORE(pool->generation, pool->generation + 1);
    int mode = driver_relax_capture();
    for (struct timed_call *timed; (timed = pop(&pool->idle)); recycle(timed)) {
        DRIVER(cuEventDestroy_v2, timed->start);
        DRIVER(cuEventDestroy_v2, timed->stop);
    }
    driver_restore_capture(mode);
    pool->context = NULL;
}

static bool may_end(const struct pool *pool, const void *context, int device) {
    return context ? pool->context == context : device == EVERY_DEVICE || pool->device == device || pool->device < 0;
}

void events_forget(struct thread *thread, void *context, int device) {
    lock_take(&captures_lock);
    if (queue_count)
        collect(thread, queues, queue_count, SIZE_MAX);
    for (struct pool *pool = pools; pool < pools + MOST_CONTEXTS; pool++)
        if (pool->context && may_end(pool, context, device))
            drop_pool(pool);
    lock_release(&captures_lock);
}

void events_finish(struct thread *thread) {
    lock_take(&captures_lock);
    if (queue_count)
        collect(thread, queues, queue_count, SIZE_MAX);
    abandon_queues(NULL);
    lock_release(&captures_lock);
}
