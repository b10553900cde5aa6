#include "shim/store/log.h"

#include "common/block.h"
#include "shim/base/guest.h"
#include "shim/base/pages.h"
#include "shim/base/settings.h"
#include "shim/store/file.h"
#include "shim/store/stream.h"

#include <string.h>

enum {
    HEAD_SHARE = 8,
    NOTES_SHARE = 4,
    LANES_SHARE = 3,
    CARRY_SHARE = 16,
    ARCHIVE_SHARE = 16,
    DROP_SHARE = 32,
    FEWEST_SLOTS_FOR_AN_ARCHIVE = 32,
    FEWEST_SLOTS_FOR_AN_OUTBOX = 64,
    MOST_DROPPED_SLOTS = 16,
    CAP_OF_AN_ENDING = 8 << 20,
    MOST_OPTIONAL_NOTE_BYTES = 64 << 20,
    SCRATCH_SIZE = 4 * SLOT_SIZE,
    WAITING_CAPACITY = 1 << 20,
};

static struct stream notes = {.kind = SLOT_NOTES}, head = {.kind = SLOT_HEAD}, ring = {.kind = SLOT_RING},
                     carried = {.kind = SLOT_CARRY}, archived = {.kind = SLOT_ARCHIVE};
static uint32_t lane_count;
static const struct keeper *keeper;

/* Its blocks have been counted already, so only the writing is tried again. */
static struct retention unwritten_drop;
static bool has_unwritten_drop;

/* Notes that came while the file could not be written. They count as lost until they are written. */
static struct {
    char *blocks;
    size_t size, count;
} waiting;

void log_start(const struct keeper *chosen) {
    keeper = chosen;
}

static uint64_t share(uint64_t divisor, uint64_t most) {
    uint64_t slots = file_slot_limit() / divisor;
    return slots < 1 ? 1 : slots > most ? most : slots;
}

static uint64_t carry_slots(void) {
    return share(CARRY_SHARE, MOST_CARRY_SLOTS);
}

static uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* An ending needs the thread and the line that failed, and a framework has many of both before that. */
static uint64_t lasting_share(uint64_t divisor, uint64_t most) {
    uint64_t cap = settings.max_size ? smaller(settings.max_size, CAP_OF_AN_ENDING) : CAP_OF_AN_ENDING;
    uint64_t slots = share(divisor, most), least = file_is_folder_full() ? cap / SLOT_SIZE / divisor : 0;
    return slots > least ? slots : least;
}

/* The limit can shrink below what is already held. */
static uint64_t less(uint64_t a, uint64_t b) {
    return a - smaller(a, b);
}

/* The new carry is written while the old one still stands. */
static uint64_t slots_beside_carry(void) {
    return less(file_spare_slots(), 2 * carry_slots() - smaller(carried.slot_count, carry_slots()));
}

static uint64_t archive_slots_left(void) {
    return file_slot_limit() < FEWEST_SLOTS_FOR_AN_ARCHIVE
               ? 0
               : less(file_slot_limit() / ARCHIVE_SHARE, archived.slot_count);
}

/* The archive grows during a drop, before that frees any slot. */
static uint64_t usable_slots(void) {
    return less(slots_beside_carry(), smaller(archive_slots_left(), 2 * carry_slots()));
}

static size_t archive_room(void) {
    return (archived.slot_count + smaller(archive_slots_left(), slots_beside_carry())) * SLOT_PAYLOAD - archived.end;
}

static bool append_archived(const struct block_header *block) {
    return stream_append(&archived, block, block_size(block));
}

static bool absorb_oldest_block(struct retention *retention, char *scratch) {
    struct block_header *block = (struct block_header *)scratch;
    uint8_t *body = (uint8_t *)scratch + SCRATCH_SIZE / 2;
    if (!stream_read(&ring, retention->ring_start, block, sizeof *block) || !block_is_plausible(block) ||
        (size_t)block->body_size + block->times_size > SLOT_SIZE ||
        !stream_read(&ring, retention->ring_start, block, block_size(block)))
        return false;
    if (block_unpack(block, body))
        keeper->absorb(block, body, retention);
    retention->ring_start += block_size(block);
    return true;
}

static bool append_carried(const struct block_header *block) {
    return stream_append(&carried, block, block_size(block));
}

static bool drop_oldest(void) {
    struct retention next =
        has_unwritten_drop ? unwritten_drop : trace_header->retention[trace_header->current_retention];
    /* Dropping at least as much as is carried keeps the rewriting in proportion. */
    uint64_t slots = share(DROP_SHARE, MOST_DROPPED_SLOTS) + carried.slot_count / 2;
    uint64_t until = (ring.first_index + slots) * SLOT_PAYLOAD;
    if ((next.ring_start >= ring.end && !has_unwritten_drop) ||
        !keeper->start(carry_slots() * SLOT_PAYLOAD, (struct archive){archive_room, append_archived}))
        return false;
    char *scratch = pages_map(SCRATCH_SIZE);
    if (!scratch)
        return false;
    while (!has_unwritten_drop && next.ring_start < until && next.ring_start < ring.end)
        if (!absorb_oldest_block(&next, scratch))
            next.ring_start = ring.end;
    pages_unmap(scratch, SCRATCH_SIZE);

    if (!has_unwritten_drop)
        next.carry_start = (carried.first_index + carried.slot_count) * SLOT_PAYLOAD;
    carried.end = next.carry_start;
    has_unwritten_drop = !keeper->write(append_carried, &next);
    unwritten_drop = next;
    if (has_unwritten_drop)
        return false;
    next.carry_end = carried.end;
    trace_header->retention[!trace_header->current_retention] = next;
    trace_header->archive_end[!trace_header->current_retention] = archived.end;
    STORE(trace_header->current_retention, !trace_header->current_retention);
    stream_release_before(&ring, next.ring_start);
    stream_release_before(&carried, next.carry_start);
    return true;
}

static bool make_room(uint64_t slots) {
    while (usable_slots() < slots)
        if (!drop_oldest())
            return false;
    return true;
}

static bool write_blocks(struct stream *stream, uint64_t *committed_end, const void *blocks, size_t size) {
    bool done = make_room(stream_slots_needed(stream, size)) && stream_append(stream, blocks, size);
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

bool log_append_lane(const struct lane_slot *slot, struct packed_lane *packed) {
    struct block_header *block = &packed->block;
    uint64_t committed = LOAD(slot->committed);
    size_t times_size = committed >> 32;
    block->kind = BLOCK_EVENTS;
    block->origin = slot->origin;
    block_pack(block, slot->bytes, (uint32_t)committed, slot->bytes + sizeof slot->bytes - times_size, times_size,
               packed->compressor);
    lock_take(&file_lock);
    bool in_head = !ring.end && !file_is_folder_full() &&
                   head.end + block_size(block) <= share(HEAD_SHARE, UINT32_MAX) * SLOT_PAYLOAD;
    bool done = in_head ? append(&head, &trace_header->head_end, block) : append(&ring, &trace_header->ring_end, block);
    lock_release(&file_lock);
    return done;
}

static uint64_t room_for_notes(bool essential) {
    uint64_t allowed = lasting_share(NOTES_SHARE, UINT32_MAX) * SLOT_PAYLOAD;
    return essential ? allowed : smaller(allowed / 2, MOST_OPTIONAL_NOTE_BYTES);
}

unsigned log_notes_percent(void) {
    return (unsigned)(100 * LOAD(notes.end) / room_for_notes(false));
}

bool log_append_note(const struct block_header *block, bool essential) {
    lock_take(&file_lock);
    bool done = notes.end + waiting.size + block_size(block) <= room_for_notes(essential) &&
                append(&notes, &trace_header->notes_end, block);
    trace_header->lost_notes += !done;
    lock_release(&file_lock);
    return done;
}

static bool has_all_lanes(void) {
    return lane_count >= lasting_share(LANES_SHARE, MAX_LANES);
}

bool log_has_all_lanes(void) {
    lock_take(&file_lock);
    bool has_all = has_all_lanes();
    lock_release(&file_lock);
    return has_all;
}

static struct lane_slot *map_new_slot(enum slot_kind kind, uint64_t index) {
    if (!begin_access())
        return NULL;
    struct lane_slot *mapped = make_room(1) ? file_take_mapped_slot(kind, index) : NULL;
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

void log_after_fork(void) {
    stream_reset(&notes);
    stream_reset(&head);
    stream_reset(&ring);
    stream_reset(&carried);
    stream_reset(&archived);
    lane_count = 0;
    has_unwritten_drop = false;
    waiting.size = waiting.count = 0;
}
