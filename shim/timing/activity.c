#include "shim/timing/activity.h"

#include "shim/record/file.h"

struct origin activity_origin(const struct lane *lane) {
    if (!lane || !lane->depth)
        return (struct origin){0};
    unsigned depth = 0;
    while (depth < lane->depth && !(lane->open[depth].function->signature->traits & TRAITS_DEVICE_WORK))
        depth++;
    return (struct origin){lane->slot->origin.lane + 1, lane->open[depth < lane->depth ? depth : 0].serial};
}

void activity_write(struct lane *lane, const struct activity *activity) {
    uint64_t numbers[sizeof *activity / sizeof(uint64_t)];
    memcpy(numbers, activity, sizeof numbers);
    if (!lane || !lane_event(lane, EVENT_ACTIVITY, numbers, COUNT_OF(numbers), (struct span){0}))
        activities_lost(1);
}

void activities_lost(uint64_t count) {
    if (count)
        FETCH_ADD(trace_header->lost_activities, count);
}
