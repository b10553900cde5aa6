#include "shim/timing/activity.h"

#include "shim/record/kinds.h"
#include "shim/store/file.h"

struct origin activity_origin(const struct lane *lane) {
    if (!lane || !lane->depth)
        return (struct origin){0};
    unsigned depth = 0;
    uint32_t site = lane->open[0].site;
    for (; depth < lane->depth && !(lane->open[depth].function->traits & TRAITS_DEVICE_WORK); depth++)
        site |= lane->open[depth].site;
    const struct open_call *call = &lane->open[depth < lane->depth ? depth : 0];
    return (struct origin){call->serial, call->kind, site | call->site, (uint16_t)(lane->slot->origin.lane + 1),
                           (uint16_t)(call->function->id + 1)};
}

void activity_set_origin(struct activity_event *activity, struct origin origin) {
    activity->lane_plus_one = origin.lane_plus_one;
    activity->serial = origin.serial;
    activity->function_plus_one = origin.function_plus_one;
    activity->site = origin.site;
    activity->kind = origin.kind ? origin.kind->header.number : 0;
}

static struct kind_row *add_to_totals(struct activity_event *activity, struct kind_row *kind,
                                      struct captured_call captured) {
    struct kind_row *piece = kind_of_piece(&(struct kind_row){
        .parent = (uint32_t)activity->kind,
        .site = (uint32_t)activity->site,
        .kernel_plus_one = (uint32_t)activity->kernel_plus_one,
        .function_plus_one = (uint16_t)activity->function_plus_one,
        .outermost_plus_one = kind ? kind->outermost_plus_one : 0,
        .device_plus_one = (uint16_t)activity->device_plus_one,
        .captured_call = captured.kind,
        .opens_call = captured.is_first_kernel,
        .source = (uint8_t)activity->source,
        .work = (uint8_t)activity->work,
        .seen = (uint8_t)activity->seen,
    });
    if (!piece)
        return NULL;
    activity->piece = piece->header.number;
    kind_add(&piece->calls[0], 1);
    kind_add(&piece->measured.ns, activity->nanoseconds);
    if (activity->nanoseconds > LOAD(piece->measured.longest_ns))
        STORE(piece->measured.longest_ns, activity->nanoseconds);
    uint64_t call = activity->serial << 16 | activity->lane_plus_one;
    if (kind && EXCHANGE(kind->scratch[SCRATCH_LAST_TIMED], call) != call)
        kind_add(&kind->measured.calls, 1);
    return piece;
}

static bool put(struct lane *lane, const struct activity_event *activity) {
    uint64_t numbers[sizeof *activity / sizeof(uint64_t)];
    memcpy(numbers, activity, sizeof numbers);
    return lane && lane_event(lane, EVENT_ACTIVITY, numbers, COUNT_OF(numbers), (struct span){0});
}

struct kind_row *activity_write(struct lane *lane, struct activity_event *activity, struct kind_row *kind,
                                struct captured_call captured) {
    struct kind_row *piece = add_to_totals(activity, kind, captured);
    activities_lost(!put(lane, activity));
    return piece;
}

void activity_announce_estimate(struct lane *lane, const struct kind_row *kind) {
    put(lane, &(struct activity_event){.sampled_kind = kind->header.number, .usual_ns = kind->estimate.usual_ns});
}

double ticks_per_ns(void) {
    struct clock_pair start = trace_header->start, now = clock_read_pair();
    return (double)(now.ticks - start.ticks) / (double)(now.monotonic_ns - start.monotonic_ns);
}

void activities_lost(uint64_t count) {
    if (count)
        FETCH_ADD(trace_header->lost_activities, count);
}
