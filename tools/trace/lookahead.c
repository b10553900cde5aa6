#include "tools/trace/lookahead.h"

static void keep_payloads(struct open_call *open) {
    uint8_t *storage = allocate(call_payload_size(&open->call));
    call_move_payloads(&open->call, storage);
    free(open->storage);
    open->storage = storage;
}

static void take_detail(struct call *call, const struct event *event) {
    const uint8_t *at = event->payload;
    uint64_t kernel;
    if (event->tag == EVENT_KERNEL && varint_take(&at, event->end, &kernel))
        call->kernel = (int64_t)(kernel & INT64_MAX);
    else if (event->tag == EVENT_PLAN)
        call->plan = (struct payload){at, (size_t)(event->end - at)};
    else if (event->tag == EVENT_CAPTURED)
        call->captured = true;
}

/* After a gap the call goes on only if the new piece restates it. Sets how many calls are then open inside it. */
static bool survives_gap(const struct call *call, struct event_cursor events, size_t *nested) {
    size_t depth = 0;
    bool found = false;
    for (struct event event; events_next(&events, &event) && event.tag == EVENT_RESUMED; depth++)
        found |= depth == call->depth && resumed_call_decode(&event).serial == call->serial;
    *nested = found ? depth - call->depth - 1 : 0;
    return found;
}

/* Fails when the events end before the call does. */
static bool scan_piece(struct call *call, struct event_cursor *events, size_t *nested) {
    for (struct event event; events_next(events, &event);) {
        bool closes = event.tag == EVENT_RETURN || event.tag == EVENT_UNWOUND;
        if (event.tag >= EVENT_CALL) {
            ++*nested;
        } else if (closes && *nested) {
            --*nested;
        } else if (closes || event.tag == EVENT_THREAD) {
            call->outcome = CALL_UNWOUND;
            if (event.tag == EVENT_RETURN)
                call_take_return(call, &event);
            return true;
        } else if (event.tag == EVENT_DEVICE) {
            call->device = device_decode(&event);
        } else if (!*nested) {
            take_detail(call, &event);
        }
    }
    return false;
}

void lookahead_complete(struct open_call *open, const struct cursor *start, struct process *process) {
    struct cursor cursor = *start;
    struct call *call = &open->call;
    struct block scratch = {0};
    size_t nested = 0;
    bool spans_pieces = false;
    while (!scan_piece(call, &cursor.events, &nested)) {
        uint64_t last_ticks = cursor.events.ticks;
        keep_payloads(open);
        spans_pieces = true;
        bool more = cursor_next_piece(&cursor, &scratch, &process->file.damage);
        if (!more || (cursor.after_gap && !survives_gap(call, cursor.events, &nested))) {
            call->outcome = cursor.after_gap ? CALL_LOST : CALL_IN_FLIGHT;
            cursor.events.ticks = last_ticks;
            break;
        }
    }
    call_set_end(call, process_time(process, cursor.events.ticks));
    if (call->outcome == CALL_IN_FLIGHT && process->end_ns > call->end_ns)
        call->end_ns = process->end_ns;
    if (spans_pieces) {
        keep_payloads(open);
        block_free(&scratch);
    }
}
