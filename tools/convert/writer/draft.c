#include "tools/convert/writer/draft.h"

#include <inttypes.h>
#include <stdio.h>

static const uint64_t longest_pause_ticks = ((uint64_t)1 << 56) - 1;

void draft_start(struct draft *draft, struct block_origin origin) {
    draft->header = (struct block_header){.kind = BLOCK_EVENTS, .origin = origin};
    draft->body.size = draft->times.size = 0;
    draft->ticks = origin.ticks;
}

static void add_time(struct draft *draft, uint64_t ticks) {
    uint8_t coded[2 * VARINT_MAX], *above = coded + sizeof coded;
    uint64_t elapsed = ticks - draft->ticks < longest_pause_ticks ? ticks - draft->ticks : longest_pause_ticks;
    uint8_t *at = bytes_room(&draft->times, VARINT_MAX);
    for (const uint8_t *lowest = varint_put_downward(above, elapsed); above > lowest;)
        *at++ = *--above;
    bytes_end_at(&draft->times, at);
    draft->ticks += elapsed;
}

bool draft_add_event(struct draft *draft, unsigned tag, uint64_t ticks, const uint64_t *numbers, size_t count,
                     struct span rest) {
    uint8_t *start = bytes_room(&draft->body, sizeof(struct event_header) + count * VARINT_MAX + rest.length);
    uint8_t *payload = start + sizeof(struct event_header), *at = payload;
    for (size_t i = 0; i < count; i++)
        at = varint_put(at, numbers[i]);
    if (rest.length)
        at = mempcpy(at, rest.text, rest.length);
    if (at - payload > UINT16_MAX)
        return false;
    memcpy(start, &(struct event_header){(uint16_t)tag, (uint16_t)(at - payload)}, sizeof(struct event_header));
    bytes_end_at(&draft->body, at);
    add_time(draft, ticks);
    draft->header.calls += tag >= EVENT_CALL;
    return true;
}

static void add_field(struct draft *draft, const char *key, const char *value) {
    bytes_add(&draft->body, key, strlen(key));
    bytes_add(&draft->body, "=", 1);
    bytes_add(&draft->body, value, strlen(value) + 1);
}

void draft_start_note(struct draft *draft, const struct note_kind *kind, uint64_t ticks) {
    draft_start(draft, (struct block_origin){.ticks = ticks});
    draft->header.kind = BLOCK_NOTE;
    add_field(draft, "kind", kind->name);
}

void draft_add_number_field(struct draft *draft, const struct number_field *field, int64_t number) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, number);
    add_field(draft, field->key, digits);
}

void draft_add_text_field(struct draft *draft, const struct text_field *field, const char *text) {
    add_field(draft, field->key, text);
}

static void reverse(struct bytes *bytes) {
    for (size_t low = 0, high = bytes->size; low + 1 < high; low++) {
        uint8_t moved = bytes->start[low];
        bytes->start[low] = bytes->start[--high];
        bytes->start[high] = moved;
    }
}

bool draft_write(struct draft *draft, struct writer *writer, enum slot_kind stream) {
    struct block_header *header = &draft->header;
    uint64_t span = ((draft->ticks - header->origin.ticks) >> SPAN_SHIFT) + 1;
    header->origin.span = span < UINT32_MAX ? (uint32_t)span : UINT32_MAX;
    header->body_size = (uint32_t)draft->body.size;
    header->times_size = (uint32_t)draft->times.size;
    reverse(&draft->times);
    return writer_add_block(writer, stream, header, draft->body.start, draft->times.start);
}

void draft_free(struct draft *draft) {
    free(draft->body.start);
    free(draft->times.start);
    *draft = (struct draft){0};
}
