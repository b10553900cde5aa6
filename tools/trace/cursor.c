#include "tools/trace/cursor.h"

bool cursor_next_piece(struct cursor *cursor, struct block *storage, struct damage *damage) {
    bool broken = cursor->events.next != cursor->events.end;
    damage->corrupt |= broken;
    cursor->events = (struct event_cursor){0};
    while (cursor->next_piece < lane_piece_count(cursor->lane)) {
        bool is_excerpt = cursor->next_piece < cursor->lane->pieces.count &&
                          cursor->lane->pieces.items[cursor->next_piece].is_excerpt;
        const struct block *block = lane_load(cursor->lane, cursor->next_piece++, storage);
        if (!block) {
            broken = true;
            continue;
        }
        const struct block_header *header = &block->header;
        bool is_duplicate = cursor->started && header->origin.sequence <= cursor->origin.sequence;
        if (is_duplicate && !is_excerpt)
            continue;
        cursor->after_gap = broken || !cursor->started || is_excerpt || cursor->is_in_excerpt ||
                            header->origin.sequence != cursor->origin.sequence + 1;
        cursor->origin = header->origin;
        cursor->started = true;
        cursor->is_in_excerpt = is_excerpt;
        cursor->events =
            events_open(block->body, header->body_size, block->times, header->times_size, header->origin.ticks);
        return true;
    }
    cursor->after_gap = broken || cursor->is_in_excerpt || (damage->truncated && !cursor->lane->buffer.storage);
    return false;
}

struct resumed_call resumed_call_decode(const struct event *event) {
    struct resumed_call resumed = {.arguments = event->payload};
    varint_take(&resumed.arguments, event->end, &resumed.function);
    varint_take(&resumed.arguments, event->end, &resumed.start_ticks);
    varint_take(&resumed.arguments, event->end, &resumed.serial);
    varint_take(&resumed.arguments, event->end, &resumed.id);
    return resumed;
}
