#include "tools/analysis/schedule.h"

enum {
    MAX_STREAMS = 1 << 14
};

bool schedule_place(struct schedule *schedule, const struct activity *activity, const struct attribution *attribution,
                    struct interval *when) {
    if (activity->has_start) {
        *when = (struct interval){activity->start_ns, activity->start_ns + activity->duration_ns};
        return true;
    }
    if (!attribution->call_id)
        return false;
    if (schedule->stream_ends.count == MAX_STREAMS)
        schedule_free(schedule);
    int64_t *end_ns = map_get(&schedule->stream_ends, activity_stream_key(activity));
    if (!end_ns)
        map_put(&schedule->stream_ends, activity_stream_key(activity), end_ns = allocate(sizeof *end_ns));
    when->start_ns = attribution->call_start_ns > *end_ns ? attribution->call_start_ns : *end_ns;
    when->end_ns = *end_ns = time_clamp(when->start_ns + activity->duration_ns);
    return true;
}

void schedule_free(struct schedule *schedule) {
    map_free(&schedule->stream_ends, free);
}
