#include "shim/timing/activity.h"

#include "shim/store/file.h"

struct origin activity_origin(const struct lane *lane) {
    if (!lane || !lane->depth)
        return (struct origin){0};
    unsigned depth = 0;
    uint32_t site = lane->open[0].site;
    for (; depth < lane->depth && !(lane->open[depth].function->traits & TRAITS_DEVICE_WORK); depth++)
        site |= lane->open[depth].site;
    const struct open_call *call = &lane->open[depth < lane->depth ? depth : 0];
    return (struct origin){call->serial, call->shape, site | call->site, (uint16_t)(lane->slot->origin.lane + 1),
                           (uint16_t)(call->function->id + 1)};
}

void activity_set_origin(struct activity_event *activity, struct origin origin) {
    activity->lane_plus_one = origin.lane_plus_one;
    activity->serial = origin.serial;
    activity->function_plus_one = origin.function_plus_one;
    activity->site = origin.site;
    activity->shape = origin.shape;
}

void activity_write(struct lane *lane, const struct activity_event *activity) {
    uint64_t numbers[sizeof *activity / sizeof(uint64_t)];
    memcpy(numbers, activity, sizeof numbers);
    if (!lane || !lane_event(lane, EVENT_ACTIVITY, numbers, COUNT_OF(numbers), (struct span){0}))
        activities_lost(1);
}

double ticks_per_ns(void) {
    struct clock_pair start = trace_header->start, now = clock_read_pair();
    return (double)(now.ticks - start.ticks) / (double)(now.monotonic_ns - start.monotonic_ns);
}

void activities_lost(uint64_t count) {
    if (count)
        FETCH_ADD(trace_header->lost_activities, count);
}
