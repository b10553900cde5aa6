#include "tools/trace/event.h"

#include "common/events.h"
#include "tools/trace/limits.h"
#include "tools/trace/process.h"

static uint64_t take(const uint8_t **at, const uint8_t *end) {
    uint64_t value;
    varint_take(at, end, &value);
    return value;
}

static int64_t take_optional(const uint8_t **at, const uint8_t *end, uint64_t limit) {
    uint64_t value = take(at, end) - 1;
    return value < limit ? (int64_t)value : -1;
}

static void decode_activity(struct activity *activity, const struct event *event, const struct process *process) {
    const uint8_t *at = event->payload, *end = event->end;
    uint64_t source = take(&at, end), kind = take(&at, end);
    activity->source = source <= SOURCE_ESTIMATE ? (enum activity_source)source : SOURCE_NONE;
    activity->kind = kind <= ACTIVITY_SPAN ? (enum activity_kind)kind : ACTIVITY_SPAN;
    activity->lane = take_optional(&at, end, MAX_LANES);
    activity->serial = take(&at, end);
    activity->device = (int)take_optional(&at, end, LIMIT_DEVICES);
    activity->stream = take(&at, end);
    uint64_t start = take(&at, end);
    activity->has_start = start != 0;
    activity->start_ns = start ? process_time(process, start) : 0;
    activity->duration_ns = time_clamp(take(&at, end));
    activity->kernel = take_optional(&at, end, INT64_MAX);
    for (int i = 0; i < 3; i++)
        activity->grid[i] = take(&at, end);
    for (int i = 0; i < 3; i++)
        activity->block[i] = take(&at, end);
    activity->bytes = take(&at, end);
    uint64_t function_plus_one = take(&at, end);
    activity->function = function_plus_one ? catalog_function(&process->catalog, function_plus_one - 1) : NULL;
    activity->site = (uint32_t)take(&at, end);
    activity->call_kind = kinds_find_call(&process->kinds, take(&at, end));
    activity->seen = (enum launch_seen)(take(&at, end) % (LAUNCH_UNSEEN + 1));
    activity->piece = kinds_find(&process->kinds, take(&at, end), ROW_PIECE);
    activity->sampled = kinds_find_call(&process->kinds, take(&at, end));
    activity->usual_ns = time_clamp(take(&at, end));
}

bool trace_event_decode(struct trace_event *decoded, const struct event *event, const struct process *process) {
    if (event->tag == EVENT_DELAY) {
        const uint8_t *at = event->payload;
        decoded->kind = TRACE_DELAY;
        decoded->delay.ns = time_clamp(take(&at, event->end));
        decoded->delay.period_ns = process_ticks_ns(process, take(&at, event->end));
        return true;
    }
    if (event->tag < EVENT_ACTIVITY || event->tag > EVENT_HOST)
        return false;
    _Static_assert(TRACE_HOST - TRACE_ACTIVITY == EVENT_HOST - EVENT_ACTIVITY,
                   "the kinds are in the order of the tags");
    decoded->kind = (enum trace_event_kind)(TRACE_ACTIVITY + (event->tag - EVENT_ACTIVITY));
    if (event->tag == EVENT_ACTIVITY) {
        decode_activity(&decoded->activity, event, process);
        return true;
    }
    const uint8_t *at = event->payload;
    if (event->tag == EVENT_HOST) {
        decoded->host.site = (uint32_t)take(&at, event->end);
        decoded->host.duration_ns = process_duration(process, (int64_t)(take(&at, event->end) & INT64_MAX));
        decoded->host.row = kinds_find(&process->kinds, take(&at, event->end), ROW_SAMPLE);
        decoded->host.doing = take(&at, event->end);
        return true;
    }
    decoded->range_id = event->tag == EVENT_RANGE_START || event->tag == EVENT_RANGE_END ? take(&at, event->end) : 0;
    decoded->text = (struct span){(const char *)at, (size_t)(event->end - at)};
    return true;
}

struct activity activity_of_piece(const struct kind *piece) {
    const struct kind_row *row = piece->row;
    return (struct activity){.source = row->source % (SOURCE_ESTIMATE + 1),
                             .kind = row->work % (ACTIVITY_SPAN + 1),
                             .device = kind_device(piece),
                             .kernel = (int64_t)row->kernel_plus_one - 1,
                             .function = piece->parent ? piece->parent->function : piece->function,
                             .site = row->site,
                             .call_kind = piece->parent,
                             .seen = row->seen % (LAUNCH_UNSEEN + 1)};
}

struct activity activity_awaited(const struct trace_event *event) {
    const struct call *call = event->call;
    return (struct activity){.source = SOURCE_ESTIMATE,
                             .kind = ACTIVITY_SPAN,
                             .lane = -1,
                             .device = event->awaited.device,
                             .stream = UINT32_MAX - call->lane, /* so that it queues behind no work */
                             .has_start = true,
                             .start_ns = event->awaited.since_ns,
                             .duration_ns = call->end_ns - event->awaited.since_ns,
                             .kernel = -1};
}
