#include "tools/analysis/queues.h"

#include "tools/analysis/schedule.h"

enum {
    MAX_QUEUES = 64,
    MAX_REPORTED = 256,
    MAX_BLOCKED = 1 << 18,
    MAX_KERNEL_ID = 1 << 20,
    PLACES_OF_A_GRAPH = 32,
    QUICKEST_LAUNCH_NS = 3000,
    SLOWEST_LAUNCH_NS = 18000,
    SHORTEST_BACKLOG_NS = SHALLOWEST_FULL_QUEUE * 2000, /* a kernel and the gap after it take 2 µs or more */
};

struct blocked_call {
    uint64_t serial;
    struct blocking blocking;
};

struct report {
    uint64_t call_id;
    bool is_whole; /* events time all the kernels of a call at once */
};

void queues_init(struct queues *queues, const struct objects *objects) {
    *queues = (struct queues){.objects = objects,
                              .usual_ns = allocate(objects->process->catalog.functions.count * sizeof(int64_t)),
                              .blocked = {.item_size = sizeof(struct blocked_call), .limit = MAX_BLOCKED}};
}

void queues_free(struct queues *queues) {
    for (size_t i = 0; i < queues->all.count; i++)
        free(queues->all.items[i]);
    free(queues->all.items);
    free(queues->firsts_ns.items);
    free(queues->usual_ns);
    map_free(&queues->reported, free);
    history_free(&queues->blocked);
}

static bool is_same_place(struct place a, struct place b) {
    return a.device == b.device && a.has_stream == b.has_stream && a.stream == b.stream;
}

static void drain(struct queues *queues, struct queue *queue) {
    queues->load -= queue->load;
    queue->load = 0;
    queue->drained = queue->submitted;
}

static int64_t last_used_ns(const struct queue *queue) {
    return queue_at(queue, queue->submitted - 1)->start_ns;
}

/* With too many streams, the one that has been left alone for longest is forgotten. */
static struct queue *queue_of(struct queues *queues, struct place place) {
    struct queue *stalest = NULL;
    if (queues->current && is_same_place(queues->current->place, place))
        return queues->current;
    for (size_t i = 0; i < queues->all.count; i++) {
        struct queue *queue = queues->all.items[i];
        if (is_same_place(queue->place, place))
            return queue;
        stalest = !stalest || last_used_ns(queue) < last_used_ns(stalest) ? queue : stalest;
    }
    if (!stalest || queues->all.count < MAX_QUEUES)
        *VECTOR_PUSH(queues->all) = stalest = allocate(sizeof *stalest);
    drain(queues, stalest);
    stalest->place = place;
    return stalest;
}

static void note_launch(struct queues *queues, int64_t kernel, int64_t start_ns) {
    if (kernel < 0 || kernel >= MAX_KERNEL_ID)
        return;
    while (queues->firsts_ns.count <= (size_t)kernel)
        *VECTOR_PUSH(queues->firsts_ns) = 0;
    if (!queues->firsts_ns.items[kernel])
        queues->firsts_ns.items[kernel] = start_ns + 1;
}

int64_t queues_first_launch_ns(const struct queues *queues, int64_t kernel) {
    return kernel >= 0 && (size_t)kernel < queues->firsts_ns.count ? queues->firsts_ns.items[kernel] - 1 : -1;
}

static void push(struct queues *queues, struct queue *queue, struct queued work, uint64_t places) {
    queue->latest[queue->submitted++ % QUEUE_KEPT] = work;
    queue->load += places;
    queues->load += places;
    note_launch(queues, work.kernel, work.start_ns);
}

/* The shim's own part of the call counts too, since the events that it records block just as a launch does. */
static void measure_blocking(struct queues *queues, const struct call *call) {
    int64_t *learnt_ns = &queues->usual_ns[call->function->index], ns = call->end_ns - call->start_ns;
    int64_t usual_ns = *learnt_ns ? *learnt_ns : SLOWEST_LAUNCH_NS;
    if (queues->load < SHALLOWEST_FULL_QUEUE) {
        /* It falls at once and rises slowly, so that the launches which load a kernel leave no mark. */
        ns = ns > QUICKEST_LAUNCH_NS ? ns : QUICKEST_LAUNCH_NS;
        *learnt_ns = ns < usual_ns ? ns : usual_ns + (ns / 2 < usual_ns ? ns - usual_ns : usual_ns) / 4;
    } else if (ns / 2 > usual_ns && (ns > SLOWEST_LAUNCH_NS || queues->pace == PACE_BEHIND)) {
        queues->latest = (struct blocking){ns - usual_ns, call->start_ns, call->end_ns, call_stack(call)};
        *(struct blocked_call *)history_add(&queues->blocked, call->lane) =
            (struct blocked_call){call->serial, queues->latest};
    }
}

void queues_add_work(struct queues *queues, const struct call *call, struct place place) {
    uint64_t traits = call_traits(call);
    if (!call_succeeded(call) || call->captured)
        return;
    /* All the time of a copy or a collective is waiting already. */
    if (!call->depth && !(traits & (TRAIT_COPY | TRAIT_COLLECTIVE)))
        measure_blocking(queues, call);
    struct queue *queue = queues->current = queue_of(queues, place);
    push(queues, queue, (struct queued){call->function, call->kernel, call->id, call->start_ns, call->site},
         traits & TRAIT_GRAPH_LAUNCH ? PLACES_OF_A_GRAPH : 1);
    if (traits & TRAIT_COPY && !(traits & TRAIT_ASYNCHRONOUS))
        drain(queues, queue);
}

void queues_add_inner_launch(struct queues *queues, const struct call *call) {
    struct queue *queue = queues->current;
    struct queued *last = queue ? &queue->latest[(queue->submitted - 1) % QUEUE_KEPT] : NULL;
    const struct call *outer = call->parent;
    while (last && outer && outer->id != last->call_id)
        outer = outer->parent;
    if (!last || !outer || !call_succeeded(call))
        return;
    if (last->kernel < 0)
        note_launch(queues, last->kernel = call->kernel, last->start_ns);
    else if (!call_is_inside(call, TRAIT_LAUNCH))
        push(queues, queue, (struct queued){last->function, call->kernel, last->call_id, last->start_ns, last->site},
             1);
}

void queues_add_wait(struct queues *queues, const struct call *call) {
    if (!queues->load || !call_succeeded(call) || call->result)
        return;
    if (call_traits(call) & TRAIT_POLL &&
        argument_find(&(struct arguments){.signature = call->function->signature}, "stream|hStream") < 0)
        return;
    struct place place = stream_place(queues->objects, call);
    for (size_t i = 0; i < queues->all.count; i++) {
        struct queue *queue = queues->all.items[i];
        bool is_same_device = queue->place.device == place.device || queue->place.device < 0 || place.device < 0;
        if (is_same_device && (call_traits(call) & TRAIT_DRAINS_DEVICE || queue->place.stream == place.stream))
            drain(queues, queue);
    }
}

static void note_report(struct queues *queues, const struct activity *activity, uint64_t call_id) {
    struct report *report = map_get(&queues->reported, activity_stream_key(activity));
    if (!report && queues->reported.count == MAX_REPORTED)
        map_free(&queues->reported, free);
    if (!report)
        map_put(&queues->reported, activity_stream_key(activity), report = allocate(sizeof *report));
    *report = (struct report){call_id, activity->source != SOURCE_CUPTI};
}

void queues_add_activity(struct queues *queues, const struct activity *activity,
                         const struct attribution *attribution) {
    struct blocked_call *blocked =
        queues->blocked.count ? history_find(&queues->blocked, activity->lane, activity->serial) : NULL;
    blocked = blocked && blocked->serial == activity->serial ? blocked : NULL;
    /* An estimate's start is a guess, so it goes by the last one that was measured. */
    if (activity->source != SOURCE_ESTIMATE && attribution->call_id) {
        int64_t queued_ns = blocked ? blocked->blocking.end_ns : attribution->call_start_ns;
        if (activity->has_start)
            queues->pace = activity->start_ns - queued_ns < SHORTEST_BACKLOG_NS ? PACE_KEEPING_UP : PACE_BEHIND;
        note_report(queues, activity, attribution->call_id);
    }
    if (!blocked)
        return;
    if (queues->pace == PACE_KEEPING_UP) {
        queues->latest = blocked->blocking;
        queues->latest.ns = -blocked->blocking.ns;
    }
    blocked->blocking.ns = 0;
}

uint64_t queue_first_unfinished(const struct queues *queues, const struct queue *queue) {
    uint64_t first = queue->submitted - queue->drained > QUEUE_KEPT ? queue->submitted - QUEUE_KEPT : queue->drained;
    for (size_t i = 0; i < queues->reported.capacity; i++) {
        const struct report *report = queues->reported.entries[i].value;
        for (uint64_t number = first; report && number < queue->submitted; number++) {
            if (queue_at(queue, number)->call_id != report->call_id)
                continue;
            first = number + 1;
            if (!report->is_whole)
                break;
        }
    }
    return first;
}
