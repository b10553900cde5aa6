#include "shim/store/log.h"

#include "common/block.h"
#include "shim/base/guest.h"
#include "shim/base/pages.h"
#include "shim/store/file.h"
#include "shim/store/stream.h"

#include <string.h>

enum {
    HEAD_SHARE = 8,
    NOTES_SHARE = 4,
    LANES_SHARE = 3,
    FEWEST_SLOTS_FOR_AN_OUTBOX = 64,
    MOST_OPTIONAL_NOTE_BYTES = 56 << 20,
    WAITING_CAPACITY = 1 << 20,
};

static struct stream notes = {.kind = SLOT_NOTES}, head = {.kind = SLOT_HEAD}, ring = {.kind = SLOT_RING};
static uint32_t lane_count;
static uint64_t optional_bytes; /* among the notes */

/* Notes that came while the file could not be written. They count as lost until they are written. */
static struct {
    char *blocks;
    size_t size, count;
} waiting;

static uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static void count_dropped(const struct block_header *block) {
    uint64_t from = block->origin.ticks, until = from + ((uint64_t)block->origin.span << SPAN_SHIFT);
    trace_header->dropped_calls += block->calls;
    if (!trace_header->dropped_from_ticks || from < trace_header->dropped_from_ticks)
        trace_header->dropped_from_ticks = from;
    if (until > trace_header->dropped_until_ticks)
        trace_header->dropped_until_ticks = until;
}

/* Frees the ring's first slot. Only the blocks' headers are read, since the table has their totals already. */
static bool drop_oldest(void) {
    uint64_t start = trace_header->ring_start, until = (ring.first_index + 1) * SLOT_PAYLOAD;
    if (!ring.slot_count)
        return false;
    for (struct block_header block; start < until && start < ring.end; start += block_size(&block)) {
        if (!stream_read(&ring, start, &block, sizeof block) || !block_is_plausible(&block))
            break;
        count_dropped(&block);
    }
    if (start < until || start > ring.end)
        STORE(trace_header->ring_end, start = ring.end = (ring.first_index + ring.slot_count) * SLOT_PAYLOAD);
    STORE(trace_header->ring_start, start);
    stream_release_before(&ring, start);
    return true;
}

/* For `size` more bytes of a stream, or without one for a slot. */
static uint64_t slots_needed(const struct stream *stream, size_t size) {
    return stream ? stream_slots_needed(stream, size) : 1;
}

static bool make_room(const struct stream *stream, size_t size) {
    /* Nothing else gets the ring's last slot, or the latest calls would have no place. */
    uint64_t slots = stream == &ring ? 0 : slots_needed(stream, size);
    if (slots && file_spare_slots() + ring.slot_count <= slots)
        return false;
    /* A drop may take that slot too, and the ring then needs more. */
    while (file_spare_slots() < slots_needed(stream, size))
        if (!drop_oldest())
            return false;
    return true;
}

static bool write_blocks(struct stream *stream, uint64_t *committed_end, const void *blocks, size_t size) {
    bool done = make_room(stream, size) && stream_append(stream, blocks, size);
    STORE(*committed_end, stream->end);
    return done;
}

static bool begin_access(void) {
    if (!file_begin_access())
        return false;
    /* Calls cannot be read without the notes that describe their functions. */
    bool written = !waiting.size || write_blocks(&notes, &trace_header->notes_end, waiting.blocks, waiting.size);
    if (!written && trace_header->write_errno) {
        file_end_access();
        return false;
    }
    trace_header->lost_notes -= written ? waiting.count : 0;
    waiting.size = waiting.count = 0;
    return true;
}

static void keep_waiting(const struct block_header *block) {
    if (!waiting.blocks)
        waiting.blocks = pages_map(WAITING_CAPACITY);
    if (!waiting.blocks || block_size(block) > WAITING_CAPACITY - waiting.size)
        return;
    memcpy(waiting.blocks + waiting.size, block, block_size(block));
    waiting.size += block_size(block);
    waiting.count++;
}

static bool append(struct stream *stream, uint64_t *committed_end, const struct block_header *block) {
    bool done = begin_access();
    if (done) {
        done = write_blocks(stream, committed_end, block, block_size(block));
        file_end_access();
    }
    /* A thread with its own descriptors may have lost its way to a file that the program's threads still reach. */
    if (!done && stream == &notes && (trace_header->write_errno || file_has_own_descriptors()) && !file_has_stopped())
        keep_waiting(block);
    return done;
}

/* Repeats are small already, and their times would leave LZ4 little to find. */
bool log_append_lane(const struct lane_slot *slot, struct packed_lane *packed) {
    enum {
        MOST_BYTES_OF_AN_EVENT_IN_FULL = 32 /* on average, for each byte of times */
    };
    struct block_header *block = &packed->block;
    uint64_t committed = LOAD(slot->committed);
    size_t times_size = committed >> 32, body_size = (uint32_t)committed;
    bool is_mostly_repeats = LOAD(trace_header->short_ticks) && body_size > MOST_BYTES_OF_AN_EVENT_IN_FULL * times_size;
    block->kind = BLOCK_EVENTS;
    block->origin = slot->origin;
    block->calls = (uint32_t)(slot->serial - slot->origin.serial);
    block_pack(block, slot->bytes, body_size, slot->bytes + sizeof slot->bytes - times_size, times_size,
               is_mostly_repeats ? NULL : packed->compressor);
    lock_take(&file_lock);
    bool in_head = !ring.end && !file_is_folder_full() &&
                   head.end + block_size(block) <= file_slot_limit() / HEAD_SHARE * SLOT_PAYLOAD;
    bool done = in_head ? append(&head, &trace_header->head_end, block) : append(&ring, &trace_header->ring_end, block);
    lock_release(&file_lock);
    return done;
}

static uint64_t room_for_notes(void) {
    return file_planned_slots() / NOTES_SHARE * SLOT_PAYLOAD;
}

/* Notes that are not essential get half of the room, and none of its last quarter. */
static unsigned percent_with(uint64_t more) {
    uint64_t own = 100 * (LOAD(optional_bytes) + more) / smaller(room_for_notes() / 2, MOST_OPTIONAL_NOTE_BYTES);
    uint64_t of_all = 100 * (LOAD(trace_header->notes_end) + more) / (room_for_notes() / 4 * 3);
    return (unsigned)(own > of_all ? own : of_all);
}

unsigned log_notes_percent(void) {
    return percent_with(0);
}

bool log_append_note(const struct block_header *block, bool essential) {
    lock_take(&file_lock);
    size_t more = waiting.size + block_size(block);
    bool done = (essential ? notes.end + more <= room_for_notes() : percent_with(more) < 100) &&
                append(&notes, &trace_header->notes_end, block);
    STORE(optional_bytes, optional_bytes + (done && !essential ? block_size(block) : 0));
    trace_header->lost_notes += !done;
    lock_release(&file_lock);
    return done;
}

static bool has_all_lanes(void) {
    return lane_count >= smaller(file_planned_slots() / LANES_SHARE, MAX_LANES);
}

bool log_has_all_lanes(void) {
    lock_take(&file_lock);
    bool has_all = has_all_lanes();
    lock_release(&file_lock);
    return has_all;
}

static void *map_new_slot(enum slot_kind kind, uint64_t index) {
    if (!begin_access())
        return NULL;
    void *mapped = make_room(NULL, 0) ? file_take_mapped_slot(kind, index) : NULL;
    file_end_access();
    return mapped;
}

struct lane_slot *log_add_lane(void) {
    lock_take(&file_lock);
    struct lane_slot *lane = has_all_lanes() ? NULL : map_new_slot(SLOT_LANE, lane_count);
    if (lane)
        lane->origin.lane = FETCH_ADD(lane_count, 1);
    lock_release(&file_lock);
    return lane;
}

struct lane_slot *log_add_outbox_place(void) {
    lock_take(&file_lock);
    struct lane_slot *place = file_slot_limit() < FEWEST_SLOTS_FOR_AN_OUTBOX ? NULL : map_new_slot(SLOT_OUTBOX, 0);
    lock_release(&file_lock);
    return place;
}

void *log_add_table_slot(uint64_t index) {
    lock_take(&file_lock);
    void *slot = map_new_slot(SLOT_TABLE, index);
    lock_release(&file_lock);
    return slot;
}

void log_after_fork(void) {
    stream_reset(&notes);
    stream_reset(&head);
    stream_reset(&ring);
    optional_bytes = lane_count = 0;
    waiting.size = waiting.count = 0;
}
