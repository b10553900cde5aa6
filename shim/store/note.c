#include "shim/store/note.h"

#include "common/block.h"
#include "shim/base/clock.h"
#include "shim/base/guest.h"
#include "shim/base/pages.h"
#include "shim/store/log.h"

#include <sys/syscall.h>
#include <unistd.h>

enum {
    NOTE_CAPACITY = 256 << 10,
    WORTH_COMPRESSING = 1024
};

/* The room of the last short note. A program may name new kernels in every step, and a mapping costs more than each. */
static char *spare;

struct note note_begin(const struct note_kind *kind) {
    char *room = EXCHANGE(spare, NULL);
    struct note note = {room ? text_in(room, NOTE_CAPACITY) : text_open(NOTE_CAPACITY)};
    text_format(&note.body, "kind=%s", kind->name);
    note_end_field(&note);
    return note;
}

struct text *note_begin_field(struct note *note, const struct text_field *field) {
    text_format(&note->body, "%s=", field->key);
    return &note->body;
}

void note_end_field(struct note *note) {
    text_add(&note->body, (struct span){"", 1});
}

void note_number(struct note *note, const struct number_field *field, int64_t value) {
    text_format(&note->body, "%s=%ld", field->key, value);
    note_end_field(note);
}

void note_text(struct note *note, const struct text_field *field, const char *value) {
    note_format(note, field, "%s", value);
}

void note_format(struct note *note, const struct text_field *field, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vformat(note_begin_field(note, field), format, arguments);
    va_end(arguments);
    note_end_field(note);
}

static size_t scratch_size(const struct note *note) {
    return BLOCK_COMPRESSOR_SIZE + sizeof(struct block_header) + note->body.length;
}

/* A copy that is kept for children has no room to spare. */
static bool is_short(const struct note *note) {
    return note->body.capacity == NOTE_CAPACITY && note->body.length < WORTH_COMPRESSING;
}

/* A short note is packed in its own free room. */
static char *open_scratch(const struct note *note) {
    return is_short(note) ? note->body.bytes + WORTH_COMPRESSING : pages_map(scratch_size(note));
}

static void close_scratch(const struct note *note, char *scratch) {
    if (!is_short(note))
        pages_unmap(scratch, scratch_size(note));
}

static struct block_header *pack(const struct note *note, char *scratch) {
    /* A field that was cut off is left out. */
    const char *last = memrchr(note->body.bytes, '\0', note->body.length);
    if (!scratch || !last)
        return NULL;
    size_t size = (size_t)(last - note->body.bytes) + 1;
    struct block_header *block = (struct block_header *)(scratch + BLOCK_COMPRESSOR_SIZE);
    *block = (struct block_header){
        .kind = BLOCK_NOTE, .origin = {.ticks = clock_ticks(), .tid = (uint32_t)syscall(SYS_gettid), .device = -1}};
    block_pack(block, note->body.bytes, size, NULL, 0, size >= WORTH_COMPRESSING ? scratch : NULL);
    return block;
}

size_t note_pack(const struct note *note, struct block_header *block, size_t capacity) {
    char *scratch = open_scratch(note);
    const struct block_header *packed = pack(note, scratch);
    size_t size = packed && block_size(packed) <= capacity ? block_size(packed) : 0;
    if (size)
        memcpy(block, packed, size);
    close_scratch(note, scratch);
    return size;
}

void note_write(const struct note *note, bool essential) {
    char *scratch = open_scratch(note);
    const struct block_header *block = pack(note, scratch);
    if (block)
        log_append_note(block, essential);
    close_scratch(note, scratch);
}

void note_discard(struct note *note) {
    if (is_short(note)) {
        note->body.bytes = EXCHANGE(spare, note->body.bytes);
        note->body.capacity = note->body.bytes ? NOTE_CAPACITY : 0;
    }
    text_close(&note->body);
}
