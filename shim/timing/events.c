#include "shim/timing/events.h"

#include "shim/base/pages.h"
#include "shim/base/settings.h"
#include "shim/base/waiting.h"
#include "shim/device/driver.h"
#include "shim/device/state.h"
#include "shim/timing/activity.h"
#include "shim/timing/pair.h"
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
    uint32_t is_claimed; /* by the one thread that may take from its queues, and use its anchor */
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
    struct pair_timeline host;
    struct activity_event activity;
    struct samples *samples;               /* or NULL */
    struct kind_row *kind;                 /* of its origin, or NULL */
    uint64_t submitted_ticks, start_ticks; /* of the first event. The second is 0 until it has been read */
    struct timed_call *next;
};

/* Work on one stream finishes in order, so only the head of each queue is asked. */
struct queue {
    const struct pool *pool;
    const void *stream; /* for a per-thread stream, its thread */
    struct timed_call *head, *tail;
};

/* Under the lock. The driver is never called under it: a call may block until another thread has launched. */
static struct lock lock;
static struct pool pools[MOST_CONTEXTS];
static struct queue queues[MOST_QUEUES];
static struct timed_call *blank;
static unsigned pair_count, queue_count;
static uint32_t pending_count, frees_in_flight; /* also read without the lock */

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
        unused = pool->context || LOAD(pool->is_claimed) ? unused : pool;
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
    lock_take(&lock);
    recycle(timed);
    lock_release(&lock);
}

bool events_begin(const struct call *call, void *stream, struct samples *samples) {
    void *current = NULL;
    if (DRIVER(cuCtxGetCurrent, &current) != 0 || !current)
        return false;
    void *context = current;
    if (stream != STREAM_LEGACY && stream != STREAM_PER_THREAD && DRIVER(cuStreamGetCtx, stream, &context) > 0)
        return false;
    lock_take(&lock);
    struct timed_call *timed = take_pair(context);
    lock_release(&lock);

    int mode = driver_relax_capture();
    bool has_events = timed && (timed->stop || make_events(timed, context, current));
    uint64_t submitted_ticks = clock_ticks();
    bool began = has_events && DRIVER(cuEventRecord, timed->start, stream) == 0;
    uint64_t began_ticks = clock_ticks();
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
    timed->host = (struct pair_timeline){.starting = submitted_ticks, .started = began_ticks};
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
    if (!timed->start_ticks ||
        (old && (double)(int64_t)(timed->start_ticks - pool->anchor_ticks) < ANCHOR_LIFE_MS * pool->ticks_per_ms))
        return timed;
    pool->anchor = timed;
    pool->anchor_ticks = timed->start_ticks;
    pool->ticks_per_ms = ticks_per_ns() * NS_PER_MS;
    return old;
}

/* A free holds its context until the work in it has ended, which may take a launch that this thread has yet to make. */
static void before_free(const struct call *call) {
    FETCH_ADD(frees_in_flight, call->function->role == ROLE_DESTROY);
}

static void after_free(const struct call *call) {
    FETCH_ADD(frees_in_flight, call->function->role == ROLE_DESTROY ? UINT32_MAX : 0);
}

const struct observer free_observer = {
    .traits = TRAIT_MEMORY, .essential = true, .before = before_free, .after = after_free};

/* Fails if now is no time to ask about events. */
static bool begin_queries(int *mode) {
    if (LOAD(frees_in_flight) || !captures_hold_off())
        return false;
    *mode = driver_relax_capture();
    return true;
}

static void end_queries(int mode) {
    driver_restore_capture(mode);
    captures_let_in();
}

static void write_time(struct thread *thread, struct timed_call *timed, float milliseconds) {
    struct activity_event *activity = &timed->activity;
    double ticks_in_ns = timed->pool->anchor ? timed->pool->ticks_per_ms / NS_PER_MS : ticks_per_ns();
    uint64_t pair_ns = (uint64_t)((double)milliseconds * 1e6 + 0.5);
    struct pair_reading reading = pair_read(&timed->host, pair_ns, ticks_in_ns);
    uint64_t usual_ns = timed->samples ? samples_usual_ns(timed->samples) : 0;
    timed->start_ticks = start_ticks_of(timed, milliseconds);
    activity->nanoseconds = reading.is_spoiled && usual_ns ? usual_ns : reading.work_ns;
    activity->source = reading.is_spoiled && usual_ns ? SOURCE_ESTIMATE : SOURCE_EVENT;
    activity->start_ticks = timed->start_ticks + (uint64_t)((double)(pair_ns - reading.work_ns) * ticks_in_ns);
    if (timed->samples && !reading.is_spoiled)
        samples_add(timed->samples, activity);
    activity_write(thread_make_room(thread, 0) ? thread->lane : NULL, activity, timed->kind, (struct captured_call){0});
}

/* Returns whether it has been dealt with. */
static bool read_pair(struct thread *thread, struct timed_call *timed) {
    int status = timed->pool->failed ? 1 : DRIVER(cuEventQuery, timed->stop);
    if (status == DRIVER_NOT_READY)
        return false;
    float milliseconds = 0;
    /* Any other failure is a dead context or a driver that is shutting down. */
    STORE(timed->pool->failed, status != 0);
    timed->start_ticks = 0;
    if (status != 0 || DRIVER(cuEventElapsedTime, &milliseconds, timed->start, timed->stop) != 0 || milliseconds <= 0)
        activities_lost(status != 0 || timed->activity.work != ACTIVITY_SPAN);
    else
        write_time(thread, timed, milliseconds);
    return true;
}

static struct timed_call *head_of(const struct queue *queue, const struct pool *pool) {
    lock_take(&lock);
    struct timed_call *head = queue->pool == pool ? queue->head : NULL;
    lock_release(&lock);
    return head;
}

/* For a pool that this thread has claimed. */
static void collect_queue(struct thread *thread, struct pool *pool, struct queue *queue, size_t most) {
    for (struct timed_call *timed = head_of(queue, pool); timed && most-- && read_pair(thread, timed);) {
        timed = renew_anchor(timed);
        lock_take(&lock);
        pop(&queue->head);
        STORE(pending_count, pending_count - 1);
        if (timed)
            recycle(timed);
        timed = queue->head;
        lock_release(&lock);
    }
}

static bool claim(struct pool *pool) {
    return !EXCHANGE(pool->is_claimed, true);
}

/* `only` may be NULL for all of the pool's queues. */
static void collect_claimed(struct thread *thread, struct pool *pool, struct queue *only, size_t most) {
    int mode;
    if (!begin_queries(&mode))
        return;
    for (struct queue *queue = queues; queue < queues + LOAD(queue_count); queue++)
        if ((!only || queue == only) && LOAD(queue->head) && LOAD(queue->pool) == pool)
            collect_queue(thread, pool, queue, most);
    end_queries(mode);
}

static void collect(struct thread *thread, struct pool *pool, struct queue *only, size_t most) {
    if (!claim(pool))
        return;
    collect_claimed(thread, pool, only, most);
    STORE(pool->is_claimed, false);
}

static struct queue *queue_of(const struct pool *pool, const void *stream) {
    struct queue *empty = NULL;
    for (struct queue *queue = queues; queue < queues + queue_count; queue++) {
        if (queue->head && queue->pool == pool && queue->stream == stream)
            return queue;
        empty = empty || queue->head ? empty : queue;
    }
    if (!empty && queue_count < MOST_QUEUES)
        empty = &queues[FETCH_ADD(queue_count, 1)];
    if (empty)
        *empty = (struct queue){pool, stream, NULL, NULL};
    return empty;
}

static void enqueue(struct thread *thread, struct timed_call *timed) {
    struct pool *pool = timed->pool;
    lock_take(&lock);
    bool is_live = pool->generation == timed->generation;
    struct queue *queue = is_live ? queue_of(pool, timed->stream == STREAM_PER_THREAD ? thread : timed->stream) : NULL;
    bool has_earlier = queue && queue->head;
    if (queue) {
        timed->next = NULL;
        *(queue->head ? &queue->tail->next : &queue->head) = timed;
        queue->tail = timed;
        STORE(pending_count, pending_count + 1);
    } else {
        activities_lost(1);
        recycle(timed);
    }
    lock_release(&lock);
    if (has_earlier || (is_live && !queue))
        collect(thread, pool, queue, queue ? COLLECTED_PER_CALL : SIZE_MAX);
}

/* The time of a call is a kernel's only if that kernel is all that the call submitted. */
static void count_work(struct timed_call *timed, const struct call *call, uint64_t now_ticks) {
    const struct lane *lane = call->lane;
    uint64_t traits = call->function->signature->traits;
    bool is_innermost = lane->slot->serial == call->frame->serial + 1 || !(timed->launches + timed->other_work);
    if (!is_innermost || (traits & TRAIT_COMPUTE) || call->result)
        return;
    if (!timed->host.first_submitted)
        timed->host.first_submitted = now_ticks;
    timed->host.last_submitted = now_ticks;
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

static bool launches_block(void) {
    static int8_t answer = -1;
    if (LOAD(answer) < 0) {
        const char *value = environment_get("CUDA_LAUNCH_BLOCKING");
        STORE(answer, (int8_t)(value && *value == '1'));
    }
    return LOAD(answer);
}

/* The stream was idle if the device has reached the first event already. */
static bool ask_if_idle(const struct timed_call *timed) {
    int mode;
    if (!begin_queries(&mode))
        return false;
    bool was_idle = DRIVER(cuEventQuery, timed->start) == 0;
    end_queries(mode);
    return was_idle;
}

void events_end(const struct call *call) {
    uint64_t now_ticks = call->returned_ticks;
    struct device_state *state = device_state(call->thread);
    struct timed_call *timed = (struct timed_call *)call->frame->observer_state;
    if (state->timed_call)
        count_work(state->timed_call, call, now_ticks);
    if (!timed)
        return;
    state->timed_call = NULL;
    /* Another thread may have begun a capture that this stream has to keep out of. */
    bool recorded = !call->result && LOAD(timed->pool->generation) == timed->generation &&
                    (!captures_are_open() || stream_capture_state(timed->stream) == CAPTURE_NONE) &&
                    DRIVER(cuEventRecord, timed->stop, timed->stream) == 0;
    timed->host.stopped = clock_ticks();
    timed->host.returned = now_ticks;
    timed->host.pieces = timed->launches + timed->other_work;
    timed->host.may_block = call_does(call, TRAIT_COPY | TRAIT_GRAPH_LAUNCH) || !timed->host.pieces || launches_block();
    timed->host.was_idle = recorded && ask_if_idle(timed);
    classify(timed, call->function->signature->traits);
    activities_lost(!recorded && !call->result);
    if (recorded)
        enqueue(call->thread, timed);
    else
        give_up(timed);
}

void events_collect(struct thread *thread) {
    void *context = LOAD(pending_count) ? driver_current_context() : NULL;
    for (struct pool *pool = pools; context && pool < pools + MOST_CONTEXTS; pool++)
        if (LOAD(pool->context) == context)
            collect(thread, pool, NULL, SIZE_MAX);
}

/* Under the lock. */
static void abandon_queues(const struct pool *pool) {
    for (struct queue *queue = queues; queue < queues + queue_count; queue++)
        while (queue->head && queue->pool == pool) {
            activities_lost(1);
            STORE(pending_count, pending_count - 1);
            recycle(pop(&queue->head));
        }
}

/* Takes what is ready and gives up the rest. Fails if another thread stays in the driver with the pool's claim. */
static bool claim_and_empty(struct thread *thread, struct pool *pool) {
    for (int waited_ms = 0; !claim(pool); waited_ms++) {
        if (waited_ms == LONGEST_WAIT_MS)
            return false;
        clock_sleep(NS_PER_MS);
    }
    collect_claimed(thread, pool, NULL, SIZE_MAX);
    lock_take(&lock);
    abandon_queues(pool);
    lock_release(&lock);
    return true;
}

static void drop_pool(struct thread *thread, struct pool *pool) {
    bool is_claimed = claim_and_empty(thread, pool);
    lock_take(&lock);
    if (is_claimed && pool->anchor)
        push(&pool->idle, pool->anchor);
    struct timed_call *idle = EXCHANGE(pool->idle, NULL);
    STORE(pool->generation, pool->generation + 1);
    STORE(pool->failed, true);
    STORE(pool->context, NULL);
    if (is_claimed)
        abandon_queues(pool);
    lock_release(&lock);
    int mode = driver_relax_capture();
    for (struct timed_call *timed; (timed = pop(&idle)); give_up(timed)) {
        DRIVER(cuEventDestroy_v2, timed->start);
        DRIVER(cuEventDestroy_v2, timed->stop);
    }
    driver_restore_capture(mode);
    if (is_claimed)
        STORE(pool->is_claimed, false);
}

static bool may_end(const struct pool *pool, const void *context, int device) {
    return context ? pool->context == context : device == EVERY_DEVICE || pool->device == device || pool->device < 0;
}

void events_forget(struct thread *thread, void *context, int device) {
    for (struct pool *pool = pools; pool < pools + MOST_CONTEXTS; pool++)
        if (LOAD(pool->context) && may_end(pool, context, device))
            drop_pool(thread, pool);
}

void events_finish(struct thread *thread) {
    for (struct pool *pool = pools; pool < pools + MOST_CONTEXTS && LOAD(pending_count); pool++)
        if (LOAD(pool->context) && claim_and_empty(thread, pool))
            STORE(pool->is_claimed, false);
}
