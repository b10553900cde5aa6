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
    bool is_first_piece, is_captured;
    int64_t site, kernel; /* that events of their own give, or -1 */
};

static void take_kind(struct scan *scan, uint64_t number) {
    const struct kind *kind = kinds_find_call(&scan->process->kinds, number / 2);
    if (kind && kind->function == scan->call->function)
        call_take_kind(scan->call, kind, number);
}

static void take_detail(struct scan *scan, const struct event *event) {
    struct call *call = scan->call;
    if (event->tag == EVENT_KERNEL && event->payload < event->end) {
        scan->kernel = (int64_t)(event_number(event) & INT64_MAX);
    } else if (event->tag == EVENT_KIND) {
        take_kind(scan, event_number(event));
    } else if (event->tag == EVENT_SITE) {
        scan->site = (uint32_t)event_number(event);
    } else if (event->tag == EVENT_CAPTURED) {
        scan->is_captured = true;
    } else if (event->tag == EVENT_PLAN) {
        call->plan = event_payload(event);
    } else if (event->tag == EVENT_OBJECTS) {
        call->objects = event_payload(event);
    } else if (event->tag == EVENT_ARGUMENTS) {
        call->arguments = event_payload(event);
        call->is_stated = false;
    }
}

static bool is_preamble(const struct event *event) {
    return event->tag == EVENT_RESUMED || event->tag == EVENT_KIND || event->tag == EVENT_SITE ||
           event->tag == EVENT_IDS || event->tag == EVENT_PAUSED;
}

static bool opens_call(const struct event *event) {
    return event->tag >= EVENT_CALL || (event->tag == EVENT_REPEAT && event_repeat(event).ticks == REPEAT_OPEN);
}

/* After a gap the call goes on only if the new piece restates it. Sets how many calls are then open inside it. */
static bool survives_gap(struct scan *scan, struct event_cursor events) {
    size_t depth = 0;
    bool found = false;
    for (struct event event; events_next(&events, &event) && is_preamble(&event); depth += event.tag == EVENT_RESUMED)
        found |= event.tag == EVENT_RESUMED && depth == scan->call->depth &&
                 resumed_call_decode(&event).serial == scan->call->serial;
    scan->nested = found ? depth - scan->call->depth - 1 : 0;
    return found;
}

/* Fails when the events end before the call does. */
static bool scan_piece(struct scan *scan, struct event_cursor *events) {
    struct call *call = scan->call;
    bool is_restatement = false;
    for (struct event event; events_next(events, &event);) {
        is_restatement =
            !scan->is_first_piece && (event.tag == EVENT_RESUMED || (is_restatement && is_preamble(&event)));
        bool closes = event.tag == EVENT_RETURN || event.tag == EVENT_UNWOUND;
        if (opens_call(&event) || (event.tag == EVENT_RESUMED && scan->is_first_piece)) {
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
            call->upkeep_ns =
                time_clamp((__int128)call->upkeep_ns + process_ticks_ns(scan->process, event_number(&event)));
        } else if (!scan->nested && !is_restatement) {
            take_detail(scan, &event);
        }
    }
    return false;
}

void lookahead_complete(struct open_call *open, const struct cursor *start, struct process *process) {
    struct cursor cursor = *start;
    struct call *call = &open->call;
    struct block scratch = {0};
    struct scan scan = {call, process, .is_first_piece = true, .site = -1, .kernel = -1};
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
    call_set_end(call, process_time(process, cursor.events.ticks));
    call->captured |= scan.is_captured;
    call->site = scan.site >= 0 ? (uint32_t)scan.site : call->site;
    call->kernel = scan.kernel >= 0 ? scan.kernel : call->kernel;
    if (call->outcome == CALL_IN_FLIGHT && process->end_ns > call->end_ns)
        call->end_ns = process->end_ns;
    if (!scan.is_first_piece) {
        keep_payloads(open);
        block_free(&scratch);
    }
}
