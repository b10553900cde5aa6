#include "tools/trace/lookahead.h"

static void keep_payloads(struct open_call *open) {
    uint8_t *storage = allocate(call_payload_size(&open->call));
    call_move_payloads(&open->call, storage);
    free(open->storage);
    open->storage = storage;
}

/* Follows the events of one call. */
struct scan {
    struct call *call;
    const struct process *process;
    size_t nested;
    bool is_first_piece;
    int64_t remnant_ns;
};

static uint64_t take(const uint8_t **at, const struct event *event) {
    uint64_t number;
    varint_take(at, event->end, &number);
    return number;
}

static int64_t take_duration(const struct scan *scan, const uint8_t **at, const struct event *event) {
    return process_duration(scan->process, (int64_t)(take(at, event) & INT64_MAX));
}

static void take_origin(struct call *call, const uint8_t **at, const struct event *event) {
    call->site = (uint32_t)take(at, event);
    call->shape = take(at, event);
}

static void take_carried(struct scan *scan, const struct event *event) {
    struct call *call = scan->call;
    const uint8_t *at = event->payload;
    take_origin(call, &at, event);
    call->id = scan->process->id_base + take(&at, event) % IDS_PER_PROCESS;
    uint64_t lane_plus_one = take(&at, event);
    if (!lane_plus_one || lane_plus_one > MAX_LANES)
        return;
    call->carried = false;
    call->is_remnant = true;
    call->lane = (uint32_t)lane_plus_one - 1;
    call->serial = take(&at, event);
    scan->remnant_ns = take_duration(scan, &at, event);
}

static void take_detail(struct scan *scan, const struct event *event) {
    struct call *call = scan->call;
    const uint8_t *at = event->payload;
    if (event->tag == EVENT_KERNEL && at < event->end)
        call->kernel = (int64_t)(take(&at, event) & INT64_MAX);
    else if (event->tag == EVENT_ORIGIN)
        take_origin(call, &at, event);
    else if (event->tag == EVENT_PLAN)
        call->plan = (struct payload){at, (size_t)(event->end - at)};
    else if (event->tag == EVENT_CAPTURED)
        call->captured = true;
    else if (event->tag == EVENT_CARRIED && call->carried)
        take_carried(scan, event);
}

static bool is_preamble(const struct event *event) {
    return event->tag == EVENT_RESUMED || event->tag == EVENT_ORIGIN || event->tag == EVENT_IDS ||
           event->tag == EVENT_PAUSED;
}

/* After a gap the call goes on only if the new piece restates it. Sets how many calls are then open inside it. */
static bool survives_gap(struct scan *scan, struct event_cursor events) {
    size_t depth = 0;
    bool found = false;
    for (struct event event; events_next(&events, &event) && is_preamble(&event); depth += event.tag == EVENT_RESUMED)
        found |= event.tag == EVENT_RESUMED && depth == scan->call->depth &&
                 resumed_call_decode(&event, 0).serial == scan->call->serial;
    scan->nested = found ? depth - scan->call->depth - 1 : 0;
    return found;
}

/* Fails when the events end before the call does. */
static bool scan_piece(struct scan *scan, struct event_cursor *events) {
    struct call *call = scan->call;
    bool is_restatement = false;
    for (struct event event; events_next(events, &event); is_restatement = event.tag == EVENT_RESUMED) {
        bool closes = event.tag == EVENT_RETURN || event.tag == EVENT_UNWOUND;
        const uint8_t *at = event.payload;
        if (event.tag >= EVENT_CALL || (event.tag == EVENT_RESUMED && scan->is_first_piece)) {
            scan->nested++;
        } else if (closes && scan->nested) {
            scan->nested--;
        } else if (closes || event.tag == EVENT_THREAD) {
            call->outcome = CALL_UNWOUND;
            if (event.tag == EVENT_RETURN)
                call_take_return(call, &event);
            return true;
        } else if (event.tag == EVENT_DEVICE) {
            call->device = device_decode(&event);
        } else if (event.tag == EVENT_UPKEEP) {
            call->upkeep_ns = time_clamp((__int128)call->upkeep_ns + take_duration(scan, &at, &event));
        } else if (!scan->nested && !(is_restatement && event.tag == EVENT_ORIGIN)) {
            take_detail(scan, &event);
        }
    }
    return false;
}

void lookahead_complete(struct open_call *open, const struct cursor *start, struct process *process) {
    struct cursor cursor = *start;
    struct call *call = &open->call;
    struct block scratch = {0};
    struct scan scan = {call, process, .is_first_piece = true};
    while (!scan_piece(&scan, &cursor.events)) {
        uint64_t last_ticks = cursor.events.ticks;
        keep_payloads(open);
        scan.is_first_piece = false;
        bool more = cursor_next_piece(&cursor, &scratch, &process->file.damage);
        if (!more || (cursor.after_gap && !survives_gap(&scan, cursor.events))) {
            call->outcome = cursor.after_gap ? CALL_LOST : CALL_IN_FLIGHT;
            cursor.events.ticks = last_ticks;
            break;
        }
    }
    call_set_end(call, process_time(process, cursor.events.ticks) + scan.remnant_ns);
    if (call->outcome == CALL_IN_FLIGHT && process->end_ns > call->end_ns)
        call->end_ns = process->end_ns;
    if (!scan.is_first_piece) {
        keep_payloads(open);
        block_free(&scratch);
    }
}
