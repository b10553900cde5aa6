#include "tools/convert/old/snapshot.h"

#include "common/block.h"
#include "common/varint.h"
#include "tools/trace/limits.h"

enum {
    SNAPSHOT_ATTEMPTS = 5,
    COPY_ATTEMPTS = 100,
    MOST_SUMS = 1 << 16,
    LARGEST_SERIES_SHIFT = 54,
};

static struct old_lane *add_lane(struct snapshot *snapshot, uint32_t number) {
    struct old_lane *lane = *VECTOR_PUSH(snapshot->lanes) = allocate(sizeof *lane);
    lane->number = number;
    return lane;
}

static struct old_lane *lane_numbered(struct snapshot *snapshot, uint32_t number) {
    struct old_lane *lane = map_get(&snapshot->lanes_by_number, number);
    if (!lane)
        map_put(&snapshot->lanes_by_number, number, lane = add_lane(snapshot, number));
    return lane;
}

/* Takes over the block's storage. NULL if too much is in memory already. */
static struct block *keep_copy(struct snapshot *snapshot, struct block *block) {
    if ((snapshot->copied_bytes += block->capacity + sizeof *block) > LIMIT_LANE_BYTES) {
        snapshot_damage(snapshot)->over_limits = true;
        block_free(block);
        return NULL;
    }
    struct block *copy = *VECTOR_PUSH(snapshot->copies) = allocate(sizeof *copy);
    *copy = *block;
    return copy;
}

/* Reads the slot's head before and after its bytes: `committed` then covers only what was already written. */
static bool read_buffer(struct snapshot *snapshot, uint64_t offset, struct old_lane_head *head, struct block *block) {
    struct trace_file *file = &snapshot->process.file;
    const size_t head_size = snapshot->header.format == 1 ? offsetof(struct old_lane_head, counters) : sizeof *head;
    struct block_origin after = {0};
    for (int attempt = 0; attempt < COPY_ATTEMPTS; attempt++) {
        if (trace_file_read(file, offset, head, head_size) < head_size)
            return !(file->damage.truncated = true);
        uint32_t body_size = (uint32_t)head->committed, times_size = (uint32_t)(head->committed >> 32);
        if ((uint64_t)body_size + times_size > SLOT_SIZE - head_size)
            return !(file->damage.corrupt = true);
        block->header = (struct block_header){.body_size = body_size, .times_size = times_size, .origin = head->origin};
        block_reserve(block);
        if (trace_file_read(file, offset + head_size, block->body, body_size) < body_size ||
            trace_file_read(file, offset + SLOT_SIZE - times_size, block->times, times_size) < times_size)
            return !(file->damage.truncated = true);
        trace_file_read(file, offset + offsetof(struct old_lane_head, origin), &after, sizeof after);
        if (memcmp(&after, &head->origin, sizeof after) == 0)
            return true;
    }
    return false;
}

static struct block *copy_buffer(struct snapshot *snapshot, uint64_t offset, struct old_lane_head *head) {
    struct block block = {0};
    *head = (struct old_lane_head){0};
    if (read_buffer(snapshot, offset, head, &block))
        return keep_copy(snapshot, &block);
    block_free(&block);
    return NULL;
}

static void copy_lane(struct snapshot *snapshot, uint64_t offset, struct old_lane *lane) {
    struct old_lane_head head;
    if (!(lane->buffer = copy_buffer(snapshot, offset, &head)))
        return;
    if (head.latest.monotonic_ns > snapshot->latest.monotonic_ns)
        snapshot->latest = head.latest;
    for (size_t i = 0; i < OLD_LANE_COUNTERS; i++)
        snapshot->counted[i] += head.counters[i];
}

struct outbox {
    uint64_t offsets[OUTBOX_PLACES];
    struct block *blocks[OUTBOX_PLACES]; /* by sequence */
    size_t places, count;
};

static int compare_sequences(const void *a, const void *b) {
    return COMPARE((*(struct block *const *)a)->header.origin.sequence,
                   (*(struct block *const *)b)->header.origin.sequence);
}

/* The outbox comes after all lanes, since that is the way that events move. */
static void copy_buffers(struct snapshot *snapshot, struct outbox *outbox) {
    struct damage *damage = snapshot_damage(snapshot);
    struct slot_header slot;
    for (uint64_t offset = SLOT_SIZE;
         trace_file_read(&snapshot->process.file, offset, &slot, sizeof slot) == sizeof slot; offset += SLOT_SIZE) {
        if (offset / SLOT_SIZE >= LIMIT_SLOTS) {
            damage->over_limits = true;
            break;
        }
        if (slot.magic != SLOT_MAGIC)
            damage->corrupt |= slot.magic != 0; /* a slot that was reserved but never used is all zeros */
        else if (slot.kind == OLD_SLOT_OUTBOX && outbox->places < OUTBOX_PLACES)
            outbox->offsets[outbox->places++] = offset;
        else if (slot.kind == OLD_SLOT_LANE && slot.index >= MAX_LANES)
            damage->corrupt = true;
        else if (slot.kind == OLD_SLOT_LANE)
            copy_lane(snapshot, offset, lane_numbered(snapshot, (uint32_t)slot.index));
    }
    for (size_t i = 0; i < outbox->places; i++) {
        struct old_lane_head head;
        struct block *block = copy_buffer(snapshot, outbox->offsets[i], &head);
        if (block && block->header.body_size && block->header.origin.lane < MAX_LANES)
            outbox->blocks[outbox->count++] = block;
    }
    qsort(outbox->blocks, outbox->count, sizeof(struct block *), compare_sequences);
}

static void open_streams(struct snapshot *snapshot) {
    struct trace_file *file = &snapshot->process.file;
    const struct old_header *header = &snapshot->header;
    snapshot->notes = (struct stream){.file = file, .end = header->notes_end};
    snapshot->head = (struct stream){.file = file, .end = header->head_end};
    snapshot->ring = (struct stream){.file = file, .start = snapshot->retention.ring_start, .end = header->ring_end};
    snapshot->carry =
        (struct stream){.file = file, .start = snapshot->retention.carry_start, .end = snapshot->retention.carry_end};
    snapshot->archive = (struct stream){.file = file, .end = header->archive_end[header->current_retention & 1]};
    struct stream *by_kind[] = {[OLD_SLOT_NOTES] = &snapshot->notes,
                                [OLD_SLOT_HEAD] = &snapshot->head,
                                [OLD_SLOT_RING] = &snapshot->ring,
                                [OLD_SLOT_CARRY] = &snapshot->carry,
                                [OLD_SLOT_ARCHIVE] = &snapshot->archive};
    streams_find_slots(file, by_kind, COUNT_OF(by_kind), LIMIT_SLOTS);
}

static bool read_numbers(const uint8_t **at, const uint8_t *end, void *row, size_t size) {
    bool is_whole = true;
    for (size_t i = 0; i < size / sizeof(uint64_t); i++)
        is_whole &= varint_take(at, end, (uint64_t *)row + i);
    return is_whole;
}

static void read_sums(struct snapshot *snapshot, const struct block *block) {
    const uint8_t *at = block->body, *end = at + block->header.body_size;
    struct dropped_work work;
    struct series series;
    for (; block->header.kind == OLD_BLOCK_TOTALS && snapshot->totals.count < MOST_SUMS &&
           (size_t)(end - at) >= sizeof(struct dropped_total);
         at += sizeof(struct dropped_total))
        memcpy(VECTOR_PUSH(snapshot->totals), at, sizeof(struct dropped_total));
    while (block->header.kind == OLD_BLOCK_WORK && snapshot->work.count < MOST_SUMS &&
           read_numbers(&at, end, &work, sizeof work))
        *VECTOR_PUSH(snapshot->work) = work;
    while (block->header.kind == OLD_BLOCK_SERIES && snapshot->series.count < (size_t)SERIES_KINDS * MEMORY_POOLS &&
           read_numbers(&at, end, &series, sizeof series))
        if (series.kind < SERIES_KINDS && series.pool < MEMORY_POOLS && series.count <= SERIES_POINTS &&
            series.shift <= LARGEST_SERIES_SHIFT)
            *VECTOR_PUSH(snapshot->series) = series;
}

/* A running process writes its carry anew at each drop, so that is read at once. */
static void index_block(struct snapshot *snapshot, const struct block_walk *walk, struct old_lane *carried) {
    const struct block_origin *origin = &walk->header.origin;
    struct block block = {0}, *copy;
    bool has_events = walk->header.kind == BLOCK_EVENTS && (carried || origin->lane < MAX_LANES);
    if (has_events && walk->stream != &snapshot->carry) {
        struct old_lane *lane = carried ? carried : lane_numbered(snapshot, origin->lane);
        *VECTOR_PUSH(lane->pieces) = (struct old_piece){walk->stream, walk->offset, NULL};
        lane->next_sequence = origin->sequence + 1;
        if (walk->stream == &snapshot->head)
            lane->sequence_after_head = lane->next_sequence;
    } else if (!block_load(&block, walk->stream, walk->offset)) {
        block_free(&block);
    } else if (!has_events) {
        read_sums(snapshot, &block);
        block_free(&block);
    } else if ((copy = keep_copy(snapshot, &block))) {
        *VECTOR_PUSH(carried->pieces) = (struct old_piece){.copy = copy};
    }
}

static void index_stream(struct snapshot *snapshot, const struct stream *stream, struct old_lane *carried) {
    size_t count = 0;
    for (struct block_walk walk = block_walk_start(stream); block_walk_next(&walk);) {
        if (++count > LIMIT_BLOCKS) {
            snapshot_damage(snapshot)->over_limits = true;
            return;
        }
        index_block(snapshot, &walk, carried);
    }
}

static void add_buffers(struct snapshot *snapshot, const struct outbox *outbox) {
    for (size_t i = 0; i < outbox->count; i++) {
        const struct block_origin *origin = &outbox->blocks[i]->header.origin;
        struct old_lane *lane = lane_numbered(snapshot, origin->lane);
        /* One that is newer than the copy of its lane may follow another that the reading has missed. */
        if (origin->sequence >= lane->next_sequence &&
            (!lane->buffer || origin->sequence <= lane->buffer->header.origin.sequence))
            *VECTOR_PUSH(lane->pieces) = (struct old_piece){.copy = outbox->blocks[i]};
    }
    for (size_t i = 0; i < snapshot->lanes.count; i++)
        if (snapshot->lanes.items[i]->buffer)
            *VECTOR_PUSH(snapshot->lanes.items[i]->pieces) =
                (struct old_piece){.copy = snapshot->lanes.items[i]->buffer};
}

/* Carried calls get a lane like any other, with the highest number that is free. */
static void add_carried(struct snapshot *snapshot, struct old_lane carried) {
    uint32_t number = MAX_LANES - 1;
    while (number && map_get(&snapshot->lanes_by_number, number))
        number--;
    if (!carried.pieces.count || !number) {
        snapshot_damage(snapshot)->over_limits |= carried.pieces.count != 0;
        free(carried.pieces.items);
        return;
    }
    carried.number = number;
    carried.is_carried = true;
    *lane_numbered(snapshot, number) = carried;
}

static struct snapshot *take_snapshot(const struct trace_file *file) {
    struct snapshot *snapshot = allocate(sizeof *snapshot);
    struct outbox outbox = {0};
    struct old_lane carried = {0}, archived = {0};
    snapshot->process.file = *file;
    old_header_read(file, &snapshot->header);
    copy_buffers(snapshot, &outbox);
    snapshot_damage(snapshot)->truncated |= !old_header_read(file, &snapshot->header);
    snapshot->retention = *old_retention(&snapshot->header);
    snapshot->process.file.header = old_header_translate(&snapshot->header);
    open_streams(snapshot);
    index_stream(snapshot, &snapshot->carry, &carried);
    /* What was forgotten came after the archive, and may have given its handles to other objects. */
    if (!snapshot->retention.forgotten_calls)
        index_stream(snapshot, &snapshot->archive, &archived);
    index_stream(snapshot, &snapshot->head, NULL);
    index_stream(snapshot, &snapshot->ring, NULL);
    add_buffers(snapshot, &outbox);
    add_carried(snapshot, archived);
    add_carried(snapshot, carried);
    return snapshot;
}

static void free_snapshot(struct snapshot *snapshot) {
    for (size_t i = 0; i < snapshot->lanes.count; i++) {
        free(snapshot->lanes.items[i]->pieces.items);
        free(snapshot->lanes.items[i]);
    }
    for (size_t i = 0; i < snapshot->copies.count; i++) {
        block_free(snapshot->copies.items[i]);
        free(snapshot->copies.items[i]);
    }
    void *vectors[] = {snapshot->notes.slots.items, snapshot->head.slots.items,    snapshot->ring.slots.items,
                       snapshot->carry.slots.items, snapshot->archive.slots.items, snapshot->lanes.items,
                       snapshot->copies.items,      snapshot->totals.items,        snapshot->work.items,
                       snapshot->series.items};
    for (size_t i = 0; i < COUNT_OF(vectors); i++)
        free(vectors[i]);
    map_free(&snapshot->lanes_by_number, NULL);
    free(snapshot);
}

/* The size cap of a running process may have reused slots meanwhile. */
static bool was_overtaken(struct snapshot *snapshot) {
    struct old_header now;
    return damage_exists(snapshot_damage(snapshot)) && old_header_read(&snapshot->process.file, &now) &&
           memcmp(now.retention, snapshot->header.retention, sizeof now.retention) != 0;
}

struct snapshot *snapshot_open(const struct trace_file *file) {
    struct snapshot *snapshot = take_snapshot(file);
    for (int attempt = 1; attempt < SNAPSHOT_ATTEMPTS && was_overtaken(snapshot); attempt++) {
        free_snapshot(snapshot);
        snapshot = take_snapshot(file);
    }
    struct process *process = &snapshot->process;
    if (snapshot->header.latest.monotonic_ns >= snapshot->latest.monotonic_ns)
        snapshot->latest = snapshot->header.latest;
    process->tick_rate = tick_rate_between(snapshot->header.start, snapshot->latest);
    catalog_read(&process->catalog, &snapshot->notes);
    process->catalog.process = process;
    return snapshot;
}

void snapshot_close(struct snapshot *snapshot) {
    catalog_free(&snapshot->process.catalog);
    free_snapshot(snapshot);
}

uint64_t snapshot_fingerprint(const struct trace_file *file) {
    struct {
        uint64_t so_far;
        struct old_lane_head head;
    } slot = {0};
    struct old_header header;
    old_header_read(file, &header);
    slot.so_far = checksum(&header, sizeof header);
    for (uint64_t i = 1; !file->packing.is_packed && header.ending == ENDING_UNKNOWN && i < LIMIT_SLOTS &&
                         trace_file_read(file, i * SLOT_SIZE, &slot.head, sizeof slot.head);
         i++)
        slot.so_far = checksum(&slot, sizeof slot);
    return slot.so_far;
}

const struct block *snapshot_load(const struct old_piece *piece, struct block *scratch) {
    if (piece->copy)
        return piece->copy;
    return block_load(scratch, piece->stream, piece->offset) ? scratch : NULL;
}
