#include "tools/trace/stream.h"

#include "common/block.h"
#include "tools/trace/limits.h"

#include <string.h>

enum {
    SLACK = 16,
    SEARCH_CHUNK = 4096,
};

static int compare_slots(const void *a, const void *b) {
    return COMPARE(((const struct stream_slot *)a)->index, ((const struct stream_slot *)b)->index);
}

void streams_find_slots(const struct trace_file *file, struct stream **by_kind, size_t kinds, size_t slot_limit) {
    struct slot_header slot;
    for (uint64_t i = 1; i < slot_limit && trace_file_read(file, i * SLOT_SIZE, &slot, sizeof slot) == sizeof slot; i++)
        if (slot.magic == SLOT_MAGIC && slot.kind < kinds && by_kind[slot.kind] && slot.index >> 40 == 0)
            *VECTOR_PUSH(by_kind[slot.kind]->slots) = (struct stream_slot){slot.index, i * SLOT_SIZE};
    for (size_t i = 0; i < kinds; i++)
        if (by_kind[i])
            VECTOR_SORT(by_kind[i]->slots, compare_slots);
}

void streams_open(struct streams *streams, struct trace_file *file, size_t slot_limit) {
    *streams = (struct streams){
        .notes = {.file = file, .end = file->header.notes_end},
        .head = {.file = file, .end = file->header.head_end},
        .ring = {.file = file, .start = file->header.ring_start, .end = file->header.ring_end},
        .table = {.file = file},
    };
    struct stream *by_kind[] = {[SLOT_NOTES] = &streams->notes,
                                [SLOT_HEAD] = &streams->head,
                                [SLOT_RING] = &streams->ring,
                                [SLOT_TABLE] = &streams->table};
    streams_find_slots(file, by_kind, COUNT_OF(by_kind), slot_limit);
}

void streams_close(struct streams *streams) {
    free(streams->notes.slots.items);
    free(streams->head.slots.items);
    free(streams->ring.slots.items);
    free(streams->table.slots.items);
    *streams = (struct streams){0};
}

/* The slot that holds the offset, or else the next one that exists. */
static const struct stream_slot *slot_from(const struct stream *stream, uint64_t offset) {
    size_t low = 0, high = stream->slots.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (stream->slots.items[middle].index < offset / SLOT_PAYLOAD)
            low = middle + 1;
        else
            high = middle;
    }
    return low < stream->slots.count ? &stream->slots.items[low] : NULL;
}

/* Returns how many bytes there were before the end or a hole. */
static size_t stream_read(const struct stream *stream, uint64_t offset, void *bytes, size_t size) {
    size_t done = 0;
    while (done < size && offset < stream->end) {
        const struct stream_slot *slot = slot_from(stream, offset);
        if (!slot || slot->index != offset / SLOT_PAYLOAD)
            break;
        size_t within = offset % SLOT_PAYLOAD, wanted = SLOT_PAYLOAD - within;
        wanted = wanted < size - done ? wanted : size - done;
        wanted = wanted < stream->end - offset ? wanted : stream->end - offset;
        size_t got = trace_file_read(stream->file, slot->file_offset + sizeof(struct slot_header) + within,
                                     (char *)bytes + done, wanted);
        done += got;
        offset += got;
        if (got < wanted)
            break;
    }
    return done;
}

static bool read_header(const struct stream *stream, uint64_t offset, struct block_header *header) {
    return stream_read(stream, offset, header, sizeof *header) == sizeof *header && block_is_plausible(header) &&
           block_size(header) <= stream->end - offset;
}

/* A stream whose last byte is missing was cut off. Any other failure is corruption. */
static void note_damage(const struct stream *stream) {
    char last;
    if (stream_read(stream, stream->end - 1, &last, 1))
        stream->file->damage.corrupt = true;
    else
        stream->file->damage.truncated = true;
}

void block_reserve(struct block *block) {
    size_t size = (size_t)block->header.body_size + block->header.times_size + 2 * (size_t)SLACK;
    if (size > block->capacity) {
        free(block->storage);
        block->storage = allocate(block->capacity = size + size / 16);
    }
    block->body = block->storage + SLACK;
    block->times = block->body + block->header.body_size;
}

void block_free(struct block *block) {
    free(block->storage);
    *block = (struct block){0};
}

bool block_load(struct block *block, const struct stream *stream, uint64_t offset) {
    bool intact = read_header(stream, offset, &block->header);
    if (intact) {
        size_t size = block_size(&block->header);
        struct block_header *stored = reallocate(NULL, size);
        block_reserve(block);
        intact = stream_read(stream, offset, stored, size) == size &&
                 memcmp(stored, &block->header, sizeof *stored) == 0 && block_unpack(stored, block->body);
        if (intact)
            memcpy(block->times, (char *)(stored + 1) + stored->stored_size, stored->times_size);
        free(stored);
    }
    if (!intact)
        note_damage(stream);
    return intact;
}

static bool is_intact(struct block_walk *walk, uint64_t offset) {
    if (!read_header(walk->stream, offset, &walk->header))
        return false;
    struct block block = {0};
    bool intact = block_load(&block, walk->stream, offset);
    block_free(&block);
    walk->wasted_bytes += intact ? 0 : block_size(&walk->header) + walk->header.body_size;
    return intact;
}

static bool search_block(struct block_walk *walk, uint64_t from) {
    const uint32_t magic = BLOCK_MAGIC;
    char chunk[SEARCH_CHUNK];
    for (const struct stream_slot *slot; from < walk->stream->end && (slot = slot_from(walk->stream, from));) {
        if (from < slot->index * SLOT_PAYLOAD)
            from = slot->index * SLOT_PAYLOAD;
        size_t size = stream_read(walk->stream, from, chunk, sizeof chunk);
        for (char *at = chunk; (at = memmem(at, size - (size_t)(at - chunk), &magic, sizeof magic)); at++) {
            if (walk->wasted_bytes > LIMIT_SEARCH_BYTES) {
                walk->stream->file->damage.over_limits = true;
                return false;
            }
            if (is_intact(walk, walk->next = from + (uint64_t)(at - chunk)))
                return true;
        }
        from =
            size == sizeof chunk ? from + size - sizeof magic + 1 : ((from + size) / SLOT_PAYLOAD + 1) * SLOT_PAYLOAD;
    }
    return false;
}

bool block_walk_next(struct block_walk *walk) {
    if (walk->next >= walk->stream->end)
        return false;
    if (!read_header(walk->stream, walk->next, &walk->header)) {
        note_damage(walk->stream);
        /* The sizes of the block before may be what is wrong, so the search starts inside it. */
        if (!search_block(walk, walk->offset + 1)) {
            walk->next = walk->stream->end;
            return false;
        }
    }
    walk->offset = walk->next;
    walk->next += block_size(&walk->header);
    return true;
}
