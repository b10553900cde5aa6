#include "tools/trace/lanes.h"

#include "common/events.h"
#include "tools/trace/limits.h"

enum {
    COPY_ATTEMPTS = 100
};

static struct lane *lane_numbered(struct lanes *lanes, uint32_t number) {
    if (number >= lanes->position_count) {
        size_t count = 2 * (size_t)number + 1;
        lanes->positions = reallocate(lanes->positions, count * sizeof *lanes->positions);
        while (lanes->position_count < count)
            lanes->positions[lanes->position_count++] = 0;
    }
    if (!lanes->positions[number]) {
        VECTOR_PUSH(lanes->all)->number = number;
        lanes->positions[number] = (uint32_t)lanes->all.count;
    }
    return &lanes->all.items[lanes->positions[number] - 1];
}

/* Reads the slot's head before and after its bytes: `committed` then covers only what was already written. */
static bool copy_buffer(struct trace_file *file, uint64_t offset, struct lane_slot *slot, struct block *buffer) {
    const size_t head_size = offsetof(struct lane_slot, bytes);
    struct block_origin after;
    for (int attempt = 0; attempt < COPY_ATTEMPTS; attempt++) {
        if (trace_file_read(file, offset, slot, head_size) < head_size)
            return !(file->damage.truncated = true);
        uint32_t body_size = (uint32_t)slot->committed, times_size = (uint32_t)(slot->committed >> 32);
        if ((uint64_t)body_size + times_size > SLOT_SIZE - head_size)
            return !(file->damage.corrupt = true);
        buffer->header =
            (struct block_header){.body_size = body_size, .times_size = times_size, .origin = slot->origin};
        block_reserve(buffer);
        if (trace_file_read(file, offset + head_size, buffer->body, body_size) < body_size ||
            trace_file_read(file, offset + SLOT_SIZE - times_size, buffer->times, times_size) < times_size)
            return !(file->damage.truncated = true);
        trace_file_read(file, offset + offsetof(struct lane_slot, origin), &after, sizeof after);
        if (memcmp(&after, &slot->origin, sizeof after) == 0)
            return true;
    }
    return false;
}

static void counter_add(struct counter *sum, struct counter more) {
    sum->calls += more.calls;
    sum->timed_calls += more.timed_calls;
    sum->ticks += more.ticks;
    sum->outermost_ticks += more.outermost_ticks;
}

/* After all lanes, since that is the way that events move. */
static void copy_outbox(struct lanes *lanes, struct trace_file *file, uint64_t offset, struct lane_slot *slot) {
    struct block block = {0};
    if (copy_buffer(file, offset, slot, &block) && block.header.body_size && block.header.origin.lane < MAX_LANES)
        lanes->outbox[lanes->outbox_count++] = block;
    else
        block_free(&block);
}

static void add_slot(struct lanes *lanes, struct lane *lane, const struct trace_file *file, uint64_t offset,
                     const struct lane_slot *slot) {
    uint64_t position = slot->newest_position;
    if (position)
        trace_file_read(file, offset + offsetof(struct lane_slot, newest_position), &position, sizeof position);
    latest_calls_read(&lane->latest, slot, position);
    if (slot->latest.monotonic_ns > lanes->latest.monotonic_ns)
        lanes->latest = slot->latest;
    for (size_t i = 0; i < LANE_COUNTERS; i++)
        counter_add(&lanes->counters[i], slot->counters[i]);
}

static int compare_sequences(const void *a, const void *b) {
    return COMPARE(((const struct block *)a)->header.origin.sequence,
                   ((const struct block *)b)->header.origin.sequence);
}

void lanes_copy_buffers(struct lanes *lanes, struct trace_file *file) {
    struct lane_slot *slot = allocate(sizeof *slot);
    size_t bytes = 0, places = 0;
    uint64_t outbox_offsets[OUTBOX_PLACES];
    for (uint64_t offset = SLOT_SIZE; trace_file_read(file, offset, slot, sizeof slot->slot) == sizeof slot->slot;
         offset += SLOT_SIZE) {
        if (offset / SLOT_SIZE >= LIMIT_SLOTS || bytes > LIMIT_LANE_BYTES) {
            file->damage.over_limits = true;
            break;
        }
        /* A slot that was reserved but never used is all zeros. */
        if (slot->slot.magic != SLOT_MAGIC)
            file->damage.corrupt |= slot->slot.magic != 0;
        else if (slot->slot.kind == SLOT_OUTBOX && places < OUTBOX_PLACES)
            outbox_offsets[places++] = offset;
        if (slot->slot.magic != SLOT_MAGIC || slot->slot.kind != SLOT_LANE)
            continue;
        if (slot->slot.index >= MAX_LANES) {
            file->damage.corrupt = true;
            continue;
        }
        struct lane *lane = lane_numbered(lanes, (uint32_t)slot->slot.index);
        if (copy_buffer(file, offset, slot, &lane->buffer))
            add_slot(lanes, lane, file, offset, slot);
        else
            block_free(&lane->buffer);
        bytes += lane->buffer.capacity;
    }
    for (size_t i = 0; i < places; i++)
        copy_outbox(lanes, file, outbox_offsets[i], slot);
    qsort(lanes->outbox, lanes->outbox_count, sizeof *lanes->outbox, compare_sequences);
    free(slot);
}

static struct piece piece_at(const struct block_walk *walk) {
    return (struct piece){walk->stream, walk->offset, .sequence = walk->header.origin.sequence,
                          .ticks = walk->header.origin.ticks};
}

static void index_stream(struct lanes *lanes, const struct stream *stream) {
    size_t count = 0;
    for (struct block_walk walk = block_walk_start(stream); block_walk_next(&walk);) {
        if (++count > LIMIT_BLOCKS) {
            stream->file->damage.over_limits = true;
            return;
        }
        if (walk.header.kind == BLOCK_EVENTS && walk.header.origin.lane < MAX_LANES) {
            struct lane *lane = lane_numbered(lanes, walk.header.origin.lane);
            *VECTOR_PUSH(lane->pieces) = piece_at(&walk);
            lane->next_sequence = walk.header.origin.sequence + 1;
        } else {
            /* A block of a newer kind is skipped. Loading it tells it from a damaged one. */
            struct block block = {0};
            block_load(&block, stream, walk.offset);
            block_free(&block);
        }
    }
}

/* It is needed only if its block is gone. One from after the copy of the lane is too new. */
static void add_excerpt(struct lane *lane, struct piece excerpt) {
    size_t at = lane->pieces.count;
    while (at && lane->pieces.items[at - 1].sequence > excerpt.sequence)
        at--;
    const struct piece *before = at ? &lane->pieces.items[at - 1] : NULL;
    if ((before && before->sequence == excerpt.sequence && !before->is_excerpt) ||
        (lane->buffer.storage && excerpt.sequence >= lane->buffer.header.origin.sequence))
        return;
    (void)VECTOR_PUSH(lane->pieces);
    memmove(lane->pieces.items + at + 1, lane->pieces.items + at, (lane->pieces.count - at - 1) * sizeof excerpt);
    excerpt.is_excerpt = true;
    lane->pieces.items[at] = excerpt;
}

static void index_excerpts(struct lanes *lanes, const struct stream *notes) {
    size_t count = 0;
    for (struct block_walk walk = block_walk_start(notes); count < LIMIT_EXCERPTS && block_walk_next(&walk);) {
        if (walk.header.kind == BLOCK_EVENTS && walk.header.origin.lane < MAX_LANES) {
            add_excerpt(lane_numbered(lanes, walk.header.origin.lane), piece_at(&walk));
            count++;
        }
    }
}

void lanes_index(struct lanes *lanes, const struct streams *streams) {
    index_stream(lanes, &streams->head);
    index_stream(lanes, &streams->ring);
    for (const struct block *block = lanes->outbox; block < lanes->outbox + lanes->outbox_count; block++) {
        const struct block_origin *origin = &block->header.origin;
        struct lane *lane = lane_numbered(lanes, origin->lane);
        /* One that is newer than the copy of its lane may follow another that the reading has missed. */
        if (origin->sequence >= lane->next_sequence &&
            (!lane->buffer.storage || origin->sequence <= lane->buffer.header.origin.sequence))
            *VECTOR_PUSH(lane->pieces) =
                (struct piece){.copy = block, .sequence = origin->sequence, .ticks = origin->ticks};
    }
    if (streams->ring.file->header.dropped_calls)
        index_excerpts(lanes, &streams->notes);
}

void lanes_free(struct lanes *lanes) {
    for (size_t i = 0; i < lanes->all.count; i++) {
        free(lanes->all.items[i].pieces.items);
        block_free(&lanes->all.items[i].buffer);
        latest_calls_free(&lanes->all.items[i].latest);
    }
    for (size_t i = 0; i < lanes->outbox_count; i++)
        block_free(&lanes->outbox[i]);
    free(lanes->all.items);
    free(lanes->positions);
    *lanes = (struct lanes){0};
}

const struct block *lane_load(const struct lane *lane, size_t piece, struct block *scratch) {
    if (piece == lane->pieces.count)
        return &lane->buffer;
    if (lane->pieces.items[piece].copy)
        return lane->pieces.items[piece].copy;
    return block_load(scratch, lane->pieces.items[piece].stream, lane->pieces.items[piece].offset) ? scratch : NULL;
}

static uint64_t calls_up_to_end(const struct block *block) {
    uint64_t calls = block->header.origin.serial;
    struct event_cursor cursor =
        events_open(block->body, block->header.body_size, block->times, block->header.times_size, 0);
    for (struct event event; events_next(&cursor, &event);)
        calls += event.tag >= EVENT_REPEAT;
    return calls;
}

uint64_t lanes_count_calls(const struct lanes *lanes) {
    struct block scratch = {0};
    uint64_t total = 0;
    for (size_t i = 0; i < LANE_COUNTERS; i++)
        total += lanes->counters[i].calls > lanes->counters[i].timed_calls
                     ? lanes->counters[i].calls - lanes->counters[i].timed_calls
                     : 0;
    for (size_t i = 0; i < lanes->all.count; i++) {
        const struct lane *lane = &lanes->all.items[i];
        /* In a running process the stream may have overtaken the copy of the buffer. */
        const struct block *last = NULL;
        for (size_t piece = lane->pieces.count; !last && piece-- > 0;)
            last = lane_load(lane, piece, &scratch);
        uint64_t in_stream = last ? calls_up_to_end(last) : 0;
        uint64_t in_buffer = lane->buffer.storage ? calls_up_to_end(&lane->buffer) : 0;
        total += in_stream > in_buffer ? in_stream : in_buffer;
    }
    block_free(&scratch);
    return total;
}
