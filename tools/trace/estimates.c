#include "tools/trace/estimates.h"

#include "tools/trace/limits.h"

#include <math.h>

enum {
    STREAM_LEGACY = 1,
    STREAM_PER_THREAD = 2,
    DEEPEST_QUEUE = 2048, /* twice what has been seen */
    SHALLOWEST_QUEUE = 512,
    PLACES_OF_A_GRAPH = 32,
    SHORTEST_WAIT_NS = 100000,
    QUICKEST_REPAYMENT_NS = 10000000,
    SLACK = 4,
};

void estimates_init(struct estimates *estimates, const struct process *process) {
    const struct kinds *kinds = &process->kinds;
    *estimates = (struct estimates){0};
    for (size_t i = 0; i < kinds->all.count && !estimates->usual_ns; i++)
        if (kinds->all.items[i]->row->calls[1])
            estimates->usual_ns = allocate(kinds->all.count * sizeof *estimates->usual_ns);
    /* The mean stands in until a sample comes, since the earlier ones may have been dropped. */
    for (size_t i = 0; estimates->usual_ns && i < kinds->all.count; i++) {
        const struct kind_row *row = kinds->all.items[i]->row;
        if (row->calls[1])
            estimates->usual_ns[i] = time_clamp(kind_estimated_ns(&row->estimate, row->calls[1]) / row->calls[1]);
    }
}

void estimates_free(struct estimates *estimates) {
    free(estimates->usual_ns);
}

static int64_t later_of(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static uint64_t stream_of(const struct kind *kind) {
    return kind->row->stream ? kind->row->stream : STREAM_LEGACY;
}

static bool is_place_of(const struct estimated_stream *place, const struct call *call) {
    return place->stream == stream_of(call->kind) && place->device == kind_device(call->kind) &&
           (!place->lane_plus_one || place->lane_plus_one == call->lane + 1);
}

/* With too many, they take one another's places in turn. */
static struct estimated_stream *place_of(struct estimates *estimates, const struct call *call) {
    for (size_t i = 0; i < estimates->stream_count; i++) {
        if (is_place_of(&estimates->streams[estimates->latest], call))
            return &estimates->streams[estimates->latest];
        estimates->latest = (estimates->latest + 1) % estimates->stream_count;
    }
    estimates->latest = estimates->stream_count < ESTIMATED_STREAMS ? estimates->stream_count++
                                                                    : (estimates->latest + 1) % ESTIMATED_STREAMS;
    estimates->streams[estimates->latest] =
        (struct estimated_stream){.stream = stream_of(call->kind),
                                  .device = kind_device(call->kind),
                                  .work_device = kind_device(call->kind),
                                  .lane_plus_one = stream_of(call->kind) == STREAM_PER_THREAD ? call->lane + 1 : 0,
                                  .booked_ns = call->start_ns,
                                  .checked_ns = call->start_ns,
                                  .scale = 1};
    return &estimates->streams[estimates->latest];
}

static int estimate_device(const struct kind *kind) {
    return kind->row->estimate.device_plus_one <= LIMIT_DEVICES ? kind->row->estimate.device_plus_one - 1 : -1;
}

/* Sets what a kind says, and leaves the rest. */
static inline void describe(struct activity *activity, const struct kind *kind) {
    const struct estimate *estimate = &kind->row->estimate;
    enum activity_kind work =
        estimate->work <= ACTIVITY_SPAN && !kind->makeup ? (enum activity_kind)estimate->work : ACTIVITY_SPAN;
    /* An estimate that is borrowed from other sizes names no kernel. */
    bool is_inner = work == ACTIVITY_SPAN && !kind->makeup && !kind->row->measured.calls &&
                    kind->inner_launches == kind->row->calls[0] + kind->row->calls[1] && kind->inner_launches;
    uint32_t kernel_plus_one = is_inner ? kind->inner_kernel_plus_one : estimate->kernel_plus_one;
    work = is_inner ? ACTIVITY_KERNEL : work;
    activity->kind = work;
    activity->device = estimate_device(kind);
    activity->stream = stream_of(kind);
    activity->kernel = work == ACTIVITY_KERNEL ? (int64_t)kernel_plus_one - 1 : -1;
    activity->function = kind->function;
    activity->call_kind = kind;
    activity->seen = work == ACTIVITY_KERNEL ? LAUNCH_SEEN : LAUNCH_UNSAID;
}

struct activity estimate_of_kind(const struct kind *kind) {
    struct activity activity = {.source = SOURCE_ESTIMATE, .lane = -1, .site = kind->row->site};
    describe(&activity, kind);
    return activity;
}

/* The work that was booked up to `due_ns` has ended by now. Idle time is credit, so that mere noise shrinks nothing. */
static void check_against_clock(struct estimated_stream *place, int64_t due_ns, int64_t now_ns) {
    double period_ns = fmax(QUICKEST_REPAYMENT_NS, SLACK * (double)(now_ns - place->checked_ns));
    double debt_ns = (double)(due_ns - now_ns), forfeit_ns = -debt_ns - SLACK * period_ns;
    place->scale = debt_ns > 0 ? exp(-debt_ns / period_ns) : 1;
    if (forfeit_ns > 0)
        place->booked_ns = time_clamp(place->booked_ns + (__int128)forfeit_ns);
    place->checked_ns = now_ns;
}

static void empty(struct estimated_stream *place, int64_t now_ns) {
    if (place->places || place->is_long)
        check_against_clock(place, place->booked_ns, now_ns);
    place->free_ns = place->places = 0;
    place->is_long = place->probe.is_set = place->has_guesses = place->has_collectives = false;
}

static void pass_mark(struct estimated_stream *place, int64_t now_ns) {
    if (place->is_long) {
        check_against_clock(place, place->marked_booked_ns, now_ns);
        place->free_ns -= place->marked_free_ns > now_ns ? place->marked_free_ns - now_ns : 0;
    }
    /* Its time may never come. */
    place->probe.is_set &= !place->probe.has_passed_mark;
    place->probe.has_passed_mark = true;
    place->marked_free_ns = place->free_ns;
    place->marked_booked_ns = place->booked_ns;
    place->places = 0;
    place->is_long = true;
}

/* The branches of a graph may run side by side, and so may calls whose streams are not known. */
static struct booking {
    int64_t start_ns, duration_ns;
} book(struct estimated_stream *place, const struct call *call, int64_t usual_ns) {
    bool is_graph = call_traits(call) & TRAIT_GRAPH_LAUNCH,
         is_serial = !is_graph && kind_is(call->kind, KIND_HAS_STREAM);
    int64_t start_ns = later_of(place->free_ns, call->start_ns);
    int64_t ns = is_serial && place->scale < 1 ? (int64_t)((double)usual_ns * place->scale) + 1 : usual_ns;
    place->guessed_ns = place->free_ns = time_clamp((__int128)start_ns + ns);
    place->booked_ns = time_clamp((__int128)place->booked_ns + (is_serial ? ns : 0));
    place->probe.later_ns = time_clamp((__int128)place->probe.later_ns + ns);
    place->probe.free_ns = time_clamp((__int128)later_of(place->probe.free_ns, call->start_ns) + ns);
    if (!place->probe.is_set && !call->is_untimed)
        place->probe = (__typeof__(place->probe)){true, false, call->lane, call->serial, 0, 0};
    place->has_guesses |= call->is_untimed;
    place->has_collectives |=
        (call_traits(call) & TRAIT_COLLECTIVE) != 0 || kind_traits(call->kind->parent) & TRAIT_ENDS_GROUP;
    place->work_device = usual_ns ? estimate_device(call->kind) : place->work_device;
    struct booking when = {start_ns, place->free_ns - start_ns};
    if ((place->places += is_graph ? PLACES_OF_A_GRAPH : 1) >= DEEPEST_QUEUE)
        pass_mark(place, call->end_ns);
    return when;
}

void estimates_add_activity(struct estimates *estimates, const struct activity *activity) {
    estimates->was_last = false;
    if (activity->sampled && estimates->usual_ns)
        estimates->usual_ns[activity->sampled->index] = activity->usual_ns;
    for (size_t i = 0; i < estimates->stream_count && activity->has_start; i++) {
        struct estimated_stream *place = &estimates->streams[i];
        if (!place->probe.is_set || place->probe.serial != activity->serial || place->probe.lane != activity->lane)
            continue;
        int64_t free_ns = time_clamp((__int128)activity->start_ns + activity->duration_ns + place->probe.later_ns);
        free_ns = later_of(free_ns, place->probe.free_ns);
        place->marked_free_ns = time_clamp((__int128)place->marked_free_ns + free_ns - place->free_ns);
        place->free_ns = free_ns;
        place->probe.is_set = false;
    }
}

static void note_awaited(const struct estimated_stream *place, const struct call *call, struct awaited *awaited) {
    if (call->end_ns - call->start_ns < SHORTEST_WAIT_NS)
        return;
    /* A time that is read during the wait may put the end later, but the estimates before it are out already. */
    int64_t known_ns = place->has_guesses && place->guessed_ns < place->free_ns ? place->guessed_ns : place->free_ns;
    awaited->since_ns = later_of(awaited->since_ns, later_of(call->start_ns, known_ns));
    if (place->has_guesses)
        *awaited = (struct awaited){true, awaited->has_collectives || place->has_collectives, place->work_device,
                                    awaited->since_ns};
}

static void follow_wait(struct estimates *estimates, const struct call *call, struct awaited *awaited) {
    uint64_t traits = call_traits(call);
    bool blocks = traits & TRAIT_COPY ? !(traits & TRAIT_ASYNCHRONOUS) : traits & TRAIT_DRAINS_STREAM;
    bool has_stream = kind_is(call->kind, KIND_HAS_STREAM);
    int device = kind_device(call->kind);
    for (size_t i = 0; i < estimates->stream_count; i++) {
        struct estimated_stream *place = &estimates->streams[i];
        if (has_stream ? !is_place_of(place, call) : device >= 0 && place->device >= 0 && device != place->device)
            continue;
        note_awaited(place, call, awaited);
        if (has_stream ? blocks : traits & TRAIT_DRAINS_DEVICE)
            empty(place, call->end_ns);
    }
}

bool estimates_end_call(struct estimates *estimates, const struct call *call, struct trace_event *event) {
    int64_t usual_ns = estimates->usual_ns[call->kind->index];
    if (!call_succeeded(call) || call->captured)
        return false;
    struct booking when = {0};
    if (usual_ns || call->is_untimed) {
        struct estimated_stream *place = place_of(estimates, call);
        when = book(place, call, usual_ns);
        /* A launch waits too, for room in a full queue. */
        if (call_traits(call) & (TRAIT_LAUNCH | TRAIT_GRAPH_LAUNCH) &&
            (place->is_long || place->places >= SHALLOWEST_QUEUE))
            note_awaited(place, call, &event->awaited);
    }
    if (!call->depth && call_traits(call) & (TRAIT_WAIT | TRAIT_COPY) && !(call_traits(call) & TRAIT_POLL))
        follow_wait(estimates, call, &event->awaited);
    event->awaited.is_set &= event->awaited.since_ns < call->end_ns;
    if (!call->is_untimed || !usual_ns)
        return false;
    struct activity *estimate = &event->activity;
    /* Clearing it costs more than all the rest. */
    if (!estimates->was_last)
        *estimate = (struct activity){.source = SOURCE_ESTIMATE};
    estimates->was_last = true;
    describe(estimate, call->kind);
    estimate->lane = call->lane;
    estimate->serial = call->serial;
    estimate->site = call->site;
    estimate->has_start = true;
    estimate->start_ns = when.start_ns;
    estimate->duration_ns = when.duration_ns;
    return true;
}
