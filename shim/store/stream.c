#include "shim/store/stream.h"

#include "shim/base/pages.h"
#include "shim/store/file.h"

uint64_t stream_slots_needed(const struct stream *stream, size_t size) {
    uint64_t until = (stream->end + size + SLOT_PAYLOAD - 1) / SLOT_PAYLOAD;
    uint64_t held_until = stream->first_index + stream->slot_count;
    return until > held_until ? until - held_until : 0;
}

static bool make_room_in_list(struct stream *stream) {
    if (stream->slot_count < stream->capacity)
        return true;
    uint64_t capacity = stream->capacity ? 2 * stream->capacity : 1024;
    uint32_t *slots = pages_map(capacity * sizeof *slots);
    if (!slots)
        return false;
    for (uint64_t i = stream->first_index; stream->capacity && i < stream->first_index + stream->slot_count; i++)
        slots[i % capacity] = stream->slots[i % stream->capacity];
    pages_unmap(stream->slots, stream->capacity * sizeof *slots);
    stream->slots = slots;
    stream->capacity = capacity;
    return true;
}

static bool add_slot(struct stream *stream) {
    uint64_t index = stream->first_index + stream->slot_count;
    uint32_t slot = make_room_in_list(stream) ? file_take_slot(stream->kind, index) : 0;
    if (!slot)
        return false;
    stream->slots[index % stream->capacity] = slot;
    stream->slot_count++;
    return true;
}

static bool transfer(const struct stream *stream, uint64_t position, char *bytes, size_t size, bool writing) {
    while (size) {
        size_t offset = position % SLOT_PAYLOAD, piece = size < SLOT_PAYLOAD - offset ? size : SLOT_PAYLOAD - offset;
        uint32_t slot = stream->slots[position / SLOT_PAYLOAD % stream->capacity];
        offset += sizeof(struct slot_header);
        if (!(writing ? file_write(slot, offset, bytes, piece) : file_read_back(slot, offset, bytes, piece)))
            return false;
        position += piece;
        bytes += piece;
        size -= piece;
    }
    return true;
}

bool stream_append(struct stream *stream, const void *bytes, size_t size) {
    while (stream_slots_needed(stream, size))
        if (!add_slot(stream))
            return false;
    if (!transfer(stream, stream->end, (char *)bytes, size, true))
        return false;
    stream->end += size;
    return true;
}

bool stream_read(const struct stream *stream, uint64_t position, void *bytes, size_t size) {
    return position + size <= stream->end && transfer(stream, position, bytes, size, false);
}

void stream_release_before(struct stream *stream, uint64_t position) {
    for (; stream->slot_count && stream->first_index < position / SLOT_PAYLOAD; stream->slot_count--)
        file_release_slot(stream->slots[stream->first_index++ % stream->capacity]);
}

/* The list is left mapped: another thread may have been changing it at the fork. */
void stream_reset(struct stream *stream) {
    *stream = (struct stream){.kind = stream->kind};
}
