#include "tools/convert/writer/writer.h"

#include "common/block.h"
#include "tools/base/alloc.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    FIRST_NOTES_SLOT = 1, /* a reader looks for the identity near the start */
    MOST_TABLE_SLOTS = 1024,
    LARGEST_ROW = SLOT_PAYLOAD - sizeof(struct row_header),
};

struct slot {
    struct slot_header header;
    uint8_t payload[SLOT_PAYLOAD];
};

struct stream_writer {
    uint64_t start, end;
    struct slot slot; /* that `end` lies in */
};

struct writer {
    int descriptor, error;
    uint64_t start, slot_count;
    struct stream_writer streams[SLOT_RING - SLOT_NOTES + 1];
    VECTOR(struct slot *) table;
    size_t table_used; /* of its last slot */
    uint32_t row_count, crash_size;
    _Alignas(16) char compressor[BLOCK_COMPRESSOR_SIZE];
};

static struct stream_writer *stream_of(struct writer *writer, enum slot_kind kind) {
    return &writer->streams[kind - SLOT_NOTES];
}

struct writer *writer_open(int descriptor, uint64_t start, bool has_dropped) {
    struct writer *writer = allocate(sizeof *writer);
    writer->descriptor = descriptor;
    writer->start = start;
    writer->slot_count = FIRST_NOTES_SLOT + 1;
    stream_of(writer, SLOT_RING)->start = stream_of(writer, SLOT_RING)->end = has_dropped ? SLOT_PAYLOAD : 0;
    return writer;
}

static void write_at(struct writer *writer, uint64_t offset, const void *bytes, size_t size) {
    errno = ENOSPC; /* for a short write */
    if (!writer->error && pwrite(writer->descriptor, bytes, size, (off_t)(writer->start + offset)) != (ssize_t)size)
        writer->error = errno;
}

static void write_slot(struct writer *writer, void *slot, enum slot_kind kind, uint64_t index) {
    *(struct slot_header *)slot = (struct slot_header){SLOT_MAGIC, kind, index};
    write_at(writer, (kind == SLOT_NOTES && !index ? FIRST_NOTES_SLOT : writer->slot_count++) * SLOT_SIZE, slot,
             SLOT_SIZE);
}

static void append(struct writer *writer, enum slot_kind kind, const uint8_t *bytes, size_t size) {
    struct stream_writer *stream = stream_of(writer, kind);
    for (size_t part; size; bytes += part, size -= part) {
        size_t used = stream->end % SLOT_PAYLOAD;
        part = size < SLOT_PAYLOAD - used ? size : SLOT_PAYLOAD - used;
        memcpy(stream->slot.payload + used, bytes, part);
        stream->end += part;
        if (stream->end % SLOT_PAYLOAD == 0)
            write_slot(writer, &stream->slot, kind, stream->end / SLOT_PAYLOAD - 1);
    }
}

/* NULL if it is too large. */
static struct block_header *pack(struct writer *writer, const struct block_header *header, const void *body,
                                 const void *times) {
    if (header->body_size > BLOCK_MAX_SIZE || header->times_size > BLOCK_MAX_SIZE)
        return NULL;
    struct block_header *block = reallocate(NULL, sizeof *block + header->body_size + header->times_size);
    *block = *header;
    block_pack(block, header->body_size ? body : "", header->body_size, times, header->times_size, writer->compressor);
    return block;
}

bool writer_add_block(struct writer *writer, enum slot_kind stream, const struct block_header *header, const void *body,
                      const void *times) {
    struct block_header *block = pack(writer, header, body, times);
    if (!block)
        return false;
    append(writer, stream, (const uint8_t *)block, block_size(block));
    free(block);
    return true;
}

bool writer_set_crash(struct writer *writer, const struct block_header *header, const void *body) {
    struct block_header note = {.kind = BLOCK_NOTE, .body_size = header->body_size, .origin = header->origin};
    struct block_header *block = pack(writer, &note, body, NULL);
    bool fits = block && block_size(block) <= SLOT_SIZE - CRASH_OFFSET;
    if (fits)
        write_at(writer, CRASH_OFFSET, block, writer->crash_size = (uint32_t)block_size(block));
    free(block);
    return fits;
}

void writer_add_lane(struct writer *writer, struct lane_slot *lane) {
    write_slot(writer, lane, SLOT_LANE, lane->origin.lane);
}

void *writer_add_row(struct writer *writer, const struct row_header *row, size_t size) {
    size_t padded = (size + 7) & ~(size_t)7;
    bool needs_slot = !writer->table.count || writer->table_used + padded > SLOT_PAYLOAD;
    if (size > LARGEST_ROW || (needs_slot && writer->table.count == MOST_TABLE_SLOTS))
        return NULL;
    if (needs_slot) {
        *VECTOR_PUSH(writer->table) = allocate(sizeof(struct slot));
        writer->table_used = 0;
    }
    struct row_header *added =
        memcpy(writer->table.items[writer->table.count - 1]->payload + writer->table_used, row, size);
    added->size = (uint16_t)padded;
    added->number = ++writer->row_count;
    writer->table_used += padded;
    return added;
}

static uint64_t finish_stream(struct writer *writer, enum slot_kind kind) {
    struct stream_writer *stream = stream_of(writer, kind);
    size_t used = stream->end % SLOT_PAYLOAD;
    memset(stream->slot.payload + used, 0, SLOT_PAYLOAD - used);
    if (used)
        write_slot(writer, &stream->slot, kind, stream->end / SLOT_PAYLOAD);
    return stream->end;
}

uint64_t writer_close(struct writer *writer, struct file_header header, int *error) {
    memcpy(header.magic, TRACE_MAGIC, sizeof header.magic);
    header.format = TRACE_FORMAT;
    header.checksum = file_header_checksum(&header);
    header.notes_end = finish_stream(writer, SLOT_NOTES);
    header.head_end = finish_stream(writer, SLOT_HEAD);
    header.ring_start = stream_of(writer, SLOT_RING)->start;
    header.ring_end = finish_stream(writer, SLOT_RING);
    header.crash_size = writer->crash_size;
    for (size_t i = 0; i < writer->table.count; i++) {
        write_slot(writer, writer->table.items[i], SLOT_TABLE, i);
        free(writer->table.items[i]);
    }
    write_at(writer, 0, &header, sizeof header);
    uint64_t size = writer->slot_count * SLOT_SIZE;
    *error = writer->error;
    free(writer->table.items);
    free(writer);
    return size;
}
