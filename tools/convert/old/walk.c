#include "tools/convert/old/walk.h"

#include "tools/base/heap.h"
#include "tools/trace/limits.h"
#include "tools/trace/lookahead.h"

enum {
    DEPTH_LIMIT = 2 * MAX_DEPTH
};

/* Follows one lane. */
struct follower {
    const struct old_lane *lane;
    size_t next_piece;
    struct block storage;
    struct event_cursor events;
    struct event next;
    struct block_origin origin, state; /* the sequences are those of the converted trace */
    uint64_t old_sequence, next_id;
    bool has_started, has_ended, is_in_head, is_paused, is_after_gap;
    bool announces; /* the block or the end of the lane, before `next` */
    size_t depth, too_deep, restated, lost;
    struct old_call *open[DEPTH_LIMIT];
    struct old_call *just_restated; /* by the last event, so that an origin is its own, and not the innermost call's */
};

struct walk {
    struct snapshot *snapshot;
    struct follower *followers, *to_advance;
    struct heap_entry *heap;
    size_t heap_count, buffer_bytes;
    uint64_t last_id; /* format 1 numbers its calls in the order of this walk */
    struct walk_step step;
};

static void detach_open_calls(struct follower *follower) {
    for (size_t i = 0; i < follower->depth; i++) {
        struct old_call *open = follower->open[i];
        if (open->is_all_stored)
            continue;
        open->is_all_stored = true;
        uint8_t *storage = allocate(call_payload_size(&open->call));
        call_move_payloads(&open->call, storage);
        free(open->storage);
        open->storage = storage;
    }
}

/* After a gap a call goes on only if the new block restates it. */
static size_t count_survivors(const struct follower *follower) {
    struct event_cursor events = follower->events;
    size_t count = 0;
    for (struct event event; count < follower->depth && events_next(&events, &event);) {
        if (event.tag == OLD_EVENT_ORIGIN || event.tag == EVENT_IDS || event.tag == EVENT_PAUSED)
            continue;
        event_take(&event);
        event_take(&event);
        if (event.tag != EVENT_RESUMED || event_take(&event) != follower->open[count]->call.serial)
            break;
        count++;
    }
    return count;
}

/* Skips duplicates, and sets `is_broken` if it skips damage. NULL at the end of the lane. */
static const struct block *load_next(struct walk *walk, struct follower *follower, bool *is_broken) {
    const struct old_lane *lane = follower->lane;
    while (follower->next_piece < lane->pieces.count) {
        const struct old_piece *piece = &lane->pieces.items[follower->next_piece++];
        walk->buffer_bytes -= follower->storage.capacity;
        const struct block *block = snapshot_load(piece, &follower->storage);
        if ((walk->buffer_bytes += follower->storage.capacity) > LIMIT_LANE_BYTES) {
            *is_broken = snapshot_damage(walk->snapshot)->over_limits = true;
            return NULL;
        }
        *is_broken |= !block;
        follower->is_in_head = piece->stream ? piece->stream != &walk->snapshot->ring
                                             : !walk->snapshot->ring.end && !snapshot_is_capped(walk->snapshot);
        if (block &&
            (!follower->has_started || lane->is_carried || block->header.origin.sequence > follower->old_sequence))
            return block;
    }
    return NULL;
}

/* A reader sees a gap where the sequence jumps, so damage has to make it jump too. */
static void enter_block(struct follower *follower, const struct block *block, bool is_broken) {
    const struct block_header *header = &block->header;
    uint64_t jump = header->origin.sequence - follower->old_sequence;
    if (follower->lane->is_carried)
        jump = follower->has_started;
    follower->is_after_gap = is_broken || !follower->has_started || jump != 1;
    uint64_t sequence = follower->origin.sequence + jump + (is_broken && follower->has_started && jump == 1);
    follower->origin = header->origin;
    follower->origin.lane = follower->lane->number;
    follower->origin.sequence = sequence;
    follower->state = follower->origin;
    follower->old_sequence = header->origin.sequence;
    follower->events =
        events_open(block->body, header->body_size, block->times, header->times_size, header->origin.ticks);
    follower->has_started = true;
    follower->is_paused = false;
    follower->restated = 0;
    if (follower->is_after_gap) {
        follower->lost = follower->depth - count_survivors(follower);
        follower->too_deep = 0;
    }
}

static void enter_next_piece(struct walk *walk, struct follower *follower) {
    bool is_broken = follower->events.next != follower->events.end;
    snapshot_damage(walk->snapshot)->corrupt |= is_broken;
    detach_open_calls(follower);
    const struct block *block = load_next(walk, follower, &is_broken);
    follower->announces = true;
    if (block) {
        enter_block(follower, block, is_broken);
        return;
    }
    follower->has_ended = true;
    follower->origin = follower->state;
    follower->origin.lane = follower->lane->number;
    follower->origin.ticks = follower->events.ticks;
    follower->origin.sequence += 1 + is_broken;
    walk->buffer_bytes -= follower->storage.capacity;
    block_free(&follower->storage);
}

/* A new block is announced at once, since it must not change the order of events whose times are equal. */
static void advance(struct walk *walk, struct follower *follower) {
    if (follower->has_ended)
        walk->heap[0] = walk->heap[--walk->heap_count];
    else if (events_next(&follower->events, &follower->next))
        walk->heap[0].time = process_time(&walk->snapshot->process, follower->next.ticks);
    else
        enter_next_piece(walk, follower);
    heap_sink(walk->heap, walk->heap_count, 0);
}

static struct old_call *begin_call(struct walk *walk, struct follower *follower, uint64_t function, uint64_t serial,
                                   uint64_t id, struct event rest) {
    if (follower->depth == DEPTH_LIMIT) {
        follower->too_deep++;
        return NULL;
    }
    struct old_call *open = follower->open[follower->depth];
    if (!open)
        open = follower->open[follower->depth] = allocate(sizeof *open);
    bool is_carried = follower->lane->is_carried;
    const struct call *parent = follower->depth ? &follower->open[follower->depth - 1]->call : NULL;
    *open = (struct old_call){
        .call = {.function = catalog_function(&walk->snapshot->process.catalog, function),
                 .serial = serial,
                 .start_ns = walk->step.time_ns,
                 .site = parent ? parent->site : 0,
                 .kernel = -1,
                 .arguments = event_payload(&rest),
                 .outputs = NO_PAYLOAD,
                 .plan = NO_PAYLOAD,
                 .objects = NO_PAYLOAD,
                 .lane = follower->lane->number,
                 .tid = follower->state.tid,
                 .device = follower->state.device < LIMIT_DEVICES ? follower->state.device : -1,
                 .depth = (uint8_t)follower->depth++,
                 .outcome = CALL_IN_FLIGHT},
        .id = is_carried                           ? 0
              : walk->snapshot->header.format == 1 ? ++walk->last_id
                                                   : id,
        .start_ticks = rest.ticks,
        .is_carried = is_carried,
        .is_paused = is_carried || follower->is_paused,
        .storage = open->storage,
    };
    call_nest(&open->call, parent);
    open->call.id = open->id;
    open->call.is_uncounted = open->is_paused;
    walk->step.sort = STEP_CALL_BEGINS;
    return open;
}

static struct old_call *resume_call(struct walk *walk, struct follower *follower, struct event event) {
    if (follower->restated++ < follower->depth) {
        walk->step.sort = STEP_CALL_RESTATED;
        return follower->open[follower->restated - 1];
    }
    if (!follower->is_after_gap)
        return NULL;
    uint64_t function = event_take(&event), start_ticks = event_take(&event), serial = event_take(&event);
    uint64_t id = walk->snapshot->header.format == 1 ? 0 : event_take(&event);
    struct old_call *open = begin_call(walk, follower, function, serial, id, event);
    if (open) {
        open->is_resumed = true;
        open->start_ticks = start_ticks;
        open->call.start_ns = process_time(&walk->snapshot->process, start_ticks);
    }
    return open;
}

static void take_detail(struct old_call *open, struct event event) {
    if (event.tag == EVENT_RETURN) {
        call_take_return(&open->call, &event);
    } else if (event.tag == EVENT_PLAN) {
        open->call.plan = event_payload(&event);
        open->is_all_stored = false;
    } else if (event.tag == OLD_EVENT_CAPTURED) {
        open->is_captured = true;
    } else if (event.tag == OLD_EVENT_ORIGIN || (event.tag == OLD_EVENT_CARRIED && open->is_carried)) {
        open->call.site = (uint32_t)event_take(&event);
        open->shape = event_take(&event);
    }
    if (event.tag == OLD_EVENT_CARRIED && open->is_carried) {
        open->call.id = open->id = event_take(&event);
        open->own_lane_plus_one = event_take(&event);
        open->own_serial = event_take(&event);
        open->ticks = event_take(&event);
    }
}

static bool ends_a_call(const struct event *event) {
    return event->tag == EVENT_RETURN || event->tag == EVENT_UNWOUND;
}

static struct old_call *take_event(struct walk *walk, struct follower *follower, struct event event) {
    struct old_call *restated = follower->just_restated;
    follower->just_restated = NULL;
    if (event.tag >= EVENT_CALL)
        return begin_call(walk, follower, event.tag - EVENT_CALL, follower->state.serial++, follower->next_id++, event);
    if (event.tag == EVENT_RESUMED)
        return follower->just_restated = resume_call(walk, follower, event);
    if (event.tag == EVENT_THREAD) {
        follower->state.tid = (uint32_t)event_take(&event);
        follower->state.device = -1;
        follower->depth = follower->too_deep = 0;
    } else if (event.tag == EVENT_DEVICE) {
        follower->state.device = (int32_t)(event_take(&event) % LIMIT_DEVICES) - 1;
    } else if (event.tag == EVENT_IDS) {
        follower->next_id = event_take(&event);
    } else if (event.tag == EVENT_PAUSED) {
        follower->is_paused = event_take(&event);
    } else if (event.tag == EVENT_UPKEEP) {
        for (uint64_t ticks = event_take(&event), i = 0; i < follower->depth; i++)
            follower->open[i]->upkeep_ticks += ticks;
    }
    if (follower->too_deep || !follower->depth) {
        follower->too_deep -= follower->too_deep && ends_a_call(&event);
        return NULL;
    }
    struct old_call *open = restated && event.tag == OLD_EVENT_ORIGIN ? restated : follower->open[follower->depth - 1];
    take_detail(open, event);
    if (event.tag == EVENT_DEVICE)
        open->call.device = follower->state.device;
    follower->depth -= ends_a_call(&event);
    if (event.tag == EVENT_RETURN) {
        open->call.end_ns = walk->step.time_ns;
        walk->step.sort = STEP_CALL_RETURNS;
    }
    return open;
}

const struct walk_step *walk_next(struct walk *walk) {
    struct walk_step *step = &walk->step;
    for (;;) {
        if (walk->to_advance)
            advance(walk, walk->to_advance);
        walk->to_advance = NULL;
        if (!walk->heap_count)
            return NULL;
        struct follower *follower = &walk->followers[step->lane = walk->heap[0].source];
        step->origin = follower->origin;
        step->is_in_head = follower->is_in_head || follower->lane->is_carried;
        if (follower->lost) {
            follower->lost--;
            step->sort = STEP_CALL_IS_LOST;
            step->call = follower->open[--follower->depth];
            return step;
        }
        walk->to_advance = follower;
        if (follower->announces) {
            follower->announces = false;
            step->sort = follower->has_ended ? STEP_LANE_ENDS : STEP_NEW_BLOCK;
            step->call = NULL;
            return step;
        }
        if (!follower->has_started)
            continue;
        step->sort = STEP_OTHER_EVENT;
        step->event = follower->next;
        step->time_ns = walk->heap[0].time;
        step->call = take_event(walk, follower, follower->next);
        return step;
    }
}

void walk_look_ahead(struct walk *walk) {
    struct event_cursor events = walk->followers[walk->step.lane].events;
    size_t nested = 0;
    for (struct event event; events_next(&events, &event) && event.tag != EVENT_THREAD && nested < DEPTH_LIMIT;) {
        if (event.tag >= EVENT_CALL || event.tag == EVENT_RESUMED)
            nested++;
        else if (!nested)
            take_detail(walk->step.call, event);
        if (ends_a_call(&event) && !nested--)
            return;
    }
}

struct walk *walk_open(struct snapshot *snapshot) {
    struct walk *walk = allocate(sizeof *walk);
    walk->snapshot = snapshot;
    walk->heap_count = snapshot->lanes.count;
    walk->followers = allocate(walk->heap_count * sizeof *walk->followers);
    walk->heap = allocate(walk->heap_count * sizeof *walk->heap);
    for (size_t i = 0; i < walk->heap_count; i++) {
        walk->followers[i].lane = snapshot->lanes.items[i];
        walk->heap[i] = (struct heap_entry){INT64_MIN, i};
    }
    return walk;
}

void walk_close(struct walk *walk) {
    for (struct follower *follower = walk->followers; follower < walk->followers + walk->snapshot->lanes.count;
         follower++) {
        for (size_t depth = 0; depth < DEPTH_LIMIT && follower->open[depth]; depth++) {
            free(follower->open[depth]->storage);
            free(follower->open[depth]);
        }
        block_free(&follower->storage);
    }
    free(walk->followers);
    free(walk->heap);
    free(walk);
}
