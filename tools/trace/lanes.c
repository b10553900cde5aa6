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
    const size_t head_size =
        file->header.format > 1 ? offsetof(struct lane_slot, bytes) : offsetof(struct lane_slot, counters);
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

/* After all lanes, since that is the way that events move. */
static void copy_outbox(struct lanes *lanes, struct trace_file *file, uint64_t offset, struct lane_slot *slot) {
    struct block block = {0};
    if (copy_buffer(file, offset, slot, &block) && block.header.body_size && block.header.origin.lane < MAX_LANES)
        lanes->outbox[lanes->outbox_count++] = block;
    else
        block_free(&block);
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
        if (!copy_buffer(file, offset, slot, &lane->buffer))
            block_free(&lane->buffer);
        else if (slot->latest.monotonic_ns > lanes->latest.monotonic_ns)
            lanes->latest = slot->latest;
        for (size_t i = 0; i < LANE_COUNTERS && file->header.format > 1 && lane->buffer.storage; i++)
            lanes->counted[i] += slot->counters[i];
        bytes += lane->buffer.capacity;
    }
    for (size_t i = 0; i < places; i++)
        copy_outbox(lanes, file, outbox_offsets[i], slot);
    qsort(lanes->outbox, lanes->outbox_count, sizeof *lanes->outbox, compare_sequences);
    free(slot);
}

static void read_totals(struct lanes *lanes, const struct stream *stream, uint64_t offset) {
    struct block block = {0};
    const size_t size = sizeof(struct dropped_total);
    if (block_load(&block, stream, offset))
        for (size_t at = 0; at + size <= block.header.body_size && lanes->dropped.count <= UINT16_MAX; at += size)
            memcpy(VECTOR_PUSH(lanes->dropped), block.body + at, size);
    block_free(&block);
}

static bool read_numbers(const uint8_t **at, const uint8_t *end, void *row, size_t size) {
    bool is_whole = true;
    for (size_t i = 0; i < size / sizeof(uint64_t); i++)
        is_whole &= varint_take(at, end, (uint64_t *)row + i);
    return is_whole;
}

static void read_rows(struct lanes *lanes, const struct stream *stream, uint64_t offset) {
    struct block block = {0};
    bool is_loaded = block_load(&block, stream, offset);
    const uint8_t *at = block.body, *end = is_loaded ? at + block.header.body_size : at;
    struct dropped_work work;
    struct series series;
    while (block.header.kind == BLOCK_WORK && lanes->dropped_work.count <= UINT16_MAX &&
           read_numbers(&at, end, &work, sizeof work))
        *VECTOR_PUSH(lanes->dropped_work) = work;
    while (block.header.kind == BLOCK_SERIES && lanes->series.count < (size_t)SERIES_KINDS * MEMORY_POOLS &&
           read_numbers(&at, end, &series, sizeof series))
        if (series.count <= SERIES_POINTS && series.shift <= LIMIT_SERIES_SHIFT && series.pool < MEMORY_POOLS)
            *VECTOR_PUSH(lanes->series) = series;
    block_free(&block);
}

static void index_stream(struct lanes *lanes, const struct stream *stream, struct lane *carried) {
    size_t count = 0;
    for (struct block_walk walk = block_walk_start(stream); block_walk_next(&walk);) {
        if (++count > LIMIT_BLOCKS) {
            stream->file->damage.over_limits = true;
            return;
        }
        if (walk.header.kind == BLOCK_TOTALS) {
            read_totals(lanes, stream, walk.offset);
        } else if (walk.header.kind == BLOCK_WORK || walk.header.kind == BLOCK_SERIES) {
            read_rows(lanes, stream, walk.offset);
        } else if (walk.header.kind == BLOCK_EVENTS && (carried || walk.header.origin.lane < MAX_LANES)) {
            struct lane *lane = carried ? carried : lane_numbered(lanes, walk.header.origin.lane);
            *VECTOR_PUSH(lane->pieces) = (struct piece){stream, walk.offset, NULL};
            lane->next_sequence = walk.header.origin.sequence + 1;
        } else {
            /* A block of a newer kind is skipped. Loading it tells it from a damaged one. */
            struct block block = {0};
            block_load(&block, stream, walk.offset);
            block_free(&block);
        }
    }
}

/* Damage then shows at once, while a running process can still be looked at again. */
static void verify_pieces(const struct lane *lane) {
    struct block block = {0};
    for (size_t i = 0; i < lane->pieces.count; i++)
        lane_load(lane, i, &block);
    block_free(&block);
}

void lanes_index(struct lanes *lanes, const struct streams *streams) {
    struct lane carried = {.number = MAX_LANES, .carried = true}, archived = {.number = MAX_LANES + 1, .carried = true};
    index_stream(lanes, &streams->carry, &carried);
    if (streams->carry.copy)
        verify_pieces(&carried);
    /* What was forgotten came after the archive, and may have given its handles to other objects. */
    if (!trace_file_retention(streams->archive.file)->forgotten_records)
        index_stream(lanes, &streams->archive, &archived);
    index_stream(lanes, &streams->head, NULL);
    index_stream(lanes, &streams->ring, NULL);
    for (const struct block *block = lanes->outbox; block < lanes->outbox + lanes->outbox_count; block++) {
        struct lane *lane = lane_numbered(lanes, block->header.origin.lane);
        uint64_t sequence = block->header.origin.sequence;
        /* One that is newer than the copy of its lane may follow another that the reading has missed. */
        if (sequence >= lane->next_sequence &&
            (!lane->buffer.storage || sequence <= lane->buffer.header.origin.sequence))
            *VECTOR_PUSH(lane->pieces) = (struct piece){.copy = block};
    }
    if (archived.pieces.count)
        *VECTOR_PUSH(lanes->all) = archived;
    if (carried.pieces.count)
        *VECTOR_PUSH(lanes->all) = carried;
}

void lanes_free(struct lanes *lanes) {
    for (size_t i = 0; i < lanes->all.count; i++) {
        free(lanes->all.items[i].pieces.items);
        block_free(&lanes->all.items[i].buffer);
    }
    for (size_t i = 0; i < lanes->outbox_count; i++)
        block_free(&lanes->outbox[i]);
    free(lanes->all.items);
    free(lanes->dropped.items);
    free(lanes->dropped_work.items);
    free(lanes->series.items);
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
        calls += event.tag >= EVENT_CALL;
    return calls;
}

uint64_t lanes_count_calls(const struct lanes *lanes) {
    struct block scratch = {0};
    uint64_t total = 0;
    for (size_t i = 0; i < LANE_COUNTERS; i++)
        total += lanes->counted[i];
    for (size_t i = 0; i < lanes->all.count; i++) {
        const struct lane *lane = &lanes->all.items[i];
        if (lane->carried)
            continue;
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
