#include "shim/stacks/python.h"

#include "common/block.h"
#include "shim/base/hash.h"
#include "shim/stacks/attempt.h"

enum {
    FIRST_OWNER_WITHOUT_CODE = 3,
    REFERENCE_TAGS = 3,
    FINGERPRINTED_BYTES = 240,
    FINGERPRINTED_LINE_BYTES = 16 << 10,
    MOST_SKIPPED_FRAMES = 4 * MOST_PYTHON_FRAMES,
    LONGEST_TRACEBACK = 1 << 16,
    LONGEST_LINE_TABLE = 1 << 24
};

READS_ANYTHING static const char *pointer_at(const char *object, size_t offset) {
    return *(const char *const volatile *)(object + offset);
}

READS_ANYTHING static int32_t number_at(const char *object, size_t offset) {
    return *(const volatile int32_t *)(object + offset);
}

static int64_t offset_of(const struct interpreter *python, const char *frame, const char *code) {
    const struct python_layout *at = &python->layout;
    if (!at->instructions)
        return (int64_t)number_at(frame, at->position) * (python->minor == 10 ? 2 : 1);
    /* Without a GIL, each thread runs its own copy of the instructions. */
    int32_t copy = at->copies ? number_at(frame, at->copy_index) : 0;
    uintptr_t start = copy ? (uintptr_t)pointer_at(pointer_at(code, at->copies), sizeof(char *) * (1 + (size_t)copy))
                           : (uintptr_t)code + at->instructions;
    return (int64_t)((uintptr_t)pointer_at(frame, at->position) - start);
}

static const char *innermost_frame(const struct python_layout *at, const char *state) {
    return pointer_at(at->c_frame ? pointer_at(state, at->c_frame) : state, at->current_frame);
}

static const char *code_of(const struct python_layout *at, const char *frame) {
    return (const char *)((uintptr_t)pointer_at(frame, at->code) & ~(uintptr_t)REFERENCE_TAGS);
}

static bool has_code(const struct python_layout *at, const char *frame) {
    return !at->owner || frame[at->owner] < FIRST_OWNER_WITHOUT_CODE;
}

unsigned python_walk(const struct interpreter *python, const char *state, struct python_frame *frames) {
    const struct python_layout *at = &python->layout;
    const char *frame = innermost_frame(at, state);
    unsigned count = 0;
    for (unsigned skipped = 0; frame && count < MOST_PYTHON_FRAMES && skipped < MOST_SKIPPED_FRAMES;
         frame = pointer_at(frame, at->previous)) {
        const char *code = code_of(at, frame);
        if (!has_code(at, frame))
            skipped++;
        else
            frames[count++] = (struct python_frame){code, offset_of(python, frame, code)};
    }
    return count;
}

bool python_read_copied_frame(const struct interpreter *python, const char *copy, struct python_frame *frame) {
    const struct python_layout *at = &python->layout;
    if (!has_code(at, copy) || (at->copies && number_at(copy, at->copy_index)))
        return false;
    *frame = (struct python_frame){code_of(at, copy), offset_of(python, copy, code_of(at, copy))};
    return true;
}

/* A freed object keeps its type and its fields. The allocator puts a pointer or 0 in its first word. */
bool python_is_alive(const struct interpreter *python, const char *object) {
    enum {
        OWNERS_COUNT = 12, /* without a GIL, where the first word is a thread */
        OTHERS_COUNT = 16,
        FLAG_BITS = 2
    };
    if (python->layout.type > OTHERS_COUNT)
        return number_at(object, OWNERS_COUNT) || (intptr_t)pointer_at(object, OTHERS_COUNT) >> FLAG_BITS > 0;
    uint64_t count = (uintptr_t)pointer_at(object, 0); /* with flags in its last two bytes, from 3.14 on */
    return (uint32_t)count && !(uint16_t)(count >> 32);
}

static const char *first_local(const struct interpreter *python, const char *frame) {
    return (const char *)((uintptr_t)pointer_at(frame, python->layout.locals) & ~(uintptr_t)REFERENCE_TAGS);
}

unsigned python_first_locals(const struct interpreter *python, const char *state, const char **locals) {
    const struct python_layout *at = &python->layout;
    const char *frame = at->locals ? innermost_frame(at, state) : NULL;
    unsigned count = 0;
    for (unsigned skipped = 0; frame && count < MOST_PYTHON_FRAMES && skipped < MOST_SKIPPED_FRAMES;
         frame = pointer_at(frame, at->previous)) {
        if (!has_code(at, frame))
            skipped++;
        else
            locals[count++] = first_local(python, frame);
    }
    return count;
}

const char *python_next_self(const struct interpreter *python, const char *state, const char **frame,
                             const char *const methods[2]) {
    const struct python_layout *at = &python->layout;
    const char *next = *frame ? pointer_at(*frame, at->previous) : innermost_frame(at, state);
    for (unsigned left = MOST_PYTHON_FRAMES; next && left; left--, next = pointer_at(next, at->previous)) {
        const char *code = code_of(at, next);
        if ((code != methods[0] && code != methods[1]) || !code || !has_code(at, next))
            continue;
        const char *self = first_local(python, *frame = next);
        return self && pointer_at(self, at->type) == python->cell_type ? pointer_at(self, at->type + sizeof self)
                                                                       : self;
    }
    return NULL;
}

/* A traceback has its next, its frame and its offset. From 3.11 on a frame object has its caller and the real frame. */
unsigned python_walk_traceback(const struct interpreter *python, const char *traceback, struct python_frame *frames) {
    const struct python_layout *at = &python->layout;
    size_t start = at->type + sizeof(char *), length = 0;
    for (const char *next = traceback; next && length < LONGEST_TRACEBACK; next = pointer_at(next, start))
        length++;
    for (size_t depth = length; depth--; traceback = pointer_at(traceback, start)) {
        const char *frame = pointer_at(traceback, start + sizeof frame);
        /* Of a longer one, the outermost frame takes the last place. */
        if (depth < MOST_PYTHON_FRAMES - 1 || depth == length - 1)
            frames[depth < MOST_PYTHON_FRAMES ? depth : MOST_PYTHON_FRAMES - 1] =
                (struct python_frame){code_of(at, at->instructions ? pointer_at(frame, start + sizeof frame) : frame),
                                      number_at(traceback, start + 2 * sizeof frame)};
    }
    return length < MOST_PYTHON_FRAMES ? (unsigned)length : MOST_PYTHON_FRAMES;
}

struct bytes {
    const uint8_t *next, *end;
};

static struct bytes line_table_of(const struct python_layout *at, const char *code) {
    const char *table = pointer_at(code, at->line_table);
    size_t size = (size_t)pointer_at(table, at->bytes_size);
    const uint8_t *start = (const uint8_t *)table + at->bytes_content;
    return (struct bytes){start, start + (size < LONGEST_LINE_TABLE ? size : 0)};
}

/* Pairs of how far the offset and then the line move. */
static int64_t line_until_3_9(struct bytes table, int64_t line, int64_t offset) {
    for (; table.next + 1 < table.end && (offset -= table.next[0]) >= 0; table.next += 2)
        line += (int8_t)table.next[1];
    return line;
}

/* Pairs of a range's length and how far its line moves, where -128 means that it has none. */
static int64_t line_in_3_10(struct bytes table, int64_t line, int64_t offset) {
    for (; table.next + 1 < table.end && offset >= 0; table.next += 2) {
        line += (int8_t)table.next[1] == INT8_MIN ? 0 : (int8_t)table.next[1];
        offset -= table.next[0];
    }
    return line;
}

/* Each entry starts with a byte that has its top bit set, its form, and how many instructions it covers. */
static int64_t line_since_3_11(struct bytes table, int64_t line, int64_t offset) {
    enum {
        FIRST_ONE_LINE_FORM = 10,
        FIRST_LONG_FORM = 13,
        NO_LOCATION = 15
    };
    while (table.next < table.end) {
        unsigned form = *table.next >> 3 & 15, length = 2 * ((*table.next & 7) + 1);
        uint64_t change = 0;
        unsigned shift = 0;
        for (bool more = form >= FIRST_LONG_FORM; ++table.next < table.end && !(*table.next & 0x80);) {
            change |= more && shift < 32 ? (uint64_t)(*table.next & 63) << shift : 0;
            shift += 6;
            more &= *table.next >> 6 & 1;
        }
        if (form >= FIRST_ONE_LINE_FORM && form < FIRST_LONG_FORM)
            line += form - FIRST_ONE_LINE_FORM;
        line += change & 1 ? -(int64_t)(change >> 1) : (int64_t)(change >> 1);
        if ((offset -= length) < 0)
            return form == NO_LOCATION ? 0 : line;
    }
    return 0;
}

int python_first_line(const struct interpreter *python, const char *code) {
    return number_at(code, python->layout.first_line);
}

int python_line(const struct interpreter *python, struct python_frame frame) {
    const struct python_layout *at = &python->layout;
    if (pointer_at(frame.code, at->type) != python->code_type)
        return 0;
    struct bytes table = line_table_of(at, frame.code);
    int64_t first = python_first_line(python, frame.code);
    int64_t line = python->minor <= 9    ? line_until_3_9(table, first, frame.offset)
                   : python->minor == 10 ? line_in_3_10(table, first, frame.offset)
                                         : line_since_3_11(table, first, frame.offset);
    return line > 0 && line <= INT32_MAX ? (int)line : 0;
}

struct string {
    const uint8_t *characters;
    size_t length, width;
};

static struct string string_at(const struct python_layout *at, const char *string) {
    enum {
        COMPACT = 1 << 3,
        ASCII = 1 << 4
    };
    uint32_t state = (uint32_t)number_at(string, at->string_state) >> at->kind_shift;
    size_t width = state & 7, length = (size_t)pointer_at(string, at->string_length);
    bool is_readable = state & COMPACT && width && width <= 4;
    return (struct string){(const uint8_t *)string + (state & ASCII ? at->ascii_content : at->other_content),
                           !is_readable                   ? 0
                           : length < LONGEST_PYTHON_NAME ? length
                                                          : LONGEST_PYTHON_NAME,
                           width};
}

static void add_character(struct text *text, uint32_t code) {
    /* Python keeps the bytes of a file name that is not UTF-8 as lone surrogates. */
    if (code < 0x80 || (code >= 0xdc80 && code <= 0xdcff)) {
        text_format(text, "%c", code == '\n' ? ' ' : code < ' ' ? '?' : (char)code);
        return;
    }
    int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    text_format(text, "%c", (char)((0xff80 >> more & 0xff) | code >> 6 * more));
    while (more--)
        text_format(text, "%c", (char)(0x80 | (code >> 6 * more & 0x3f)));
}

static void add_string(struct text *text, struct string string) {
    for (size_t i = 0; i < string.length; i++) {
        uint32_t code = 0;
        for (size_t byte = 0; byte < string.width; byte++)
            code |= (uint32_t)((const volatile uint8_t *)string.characters)[i * string.width + byte] << 8 * byte;
        add_character(text, code);
    }
}

void python_add_name(const struct interpreter *python, const char *code, struct text *text) {
    add_string(text, string_at(&python->layout, pointer_at(code, python->layout.name)));
}

void python_add_file(const struct interpreter *python, const char *code, struct text *text) {
    add_string(text, string_at(&python->layout, pointer_at(code, python->layout.file)));
}

void python_add_string(const struct interpreter *python, const char *string, struct text *text) {
    add_string(text, string_at(&python->layout, string));
}

bool python_string_is(const struct interpreter *python, const char *string, struct span text) {
    struct string own = string_at(&python->layout, string);
    size_t same = 0;
    while (own.width == 1 && own.length == text.length && same < text.length &&
           ((const volatile uint8_t *)own.characters)[same] == (uint8_t)text.text[same])
        same++;
    return same == text.length && own.length == same;
}

static uint64_t add_end_of(uint64_t hash, struct string string) {
    size_t size = string.length * string.width, taken = size < FINGERPRINTED_BYTES ? size : FINGERPRINTED_BYTES;
    return hash_mix(hash, checksum(string.characters + size - taken, taken));
}

uint64_t python_fingerprint(const struct interpreter *python, const char *code) {
    const struct python_layout *at = &python->layout;
    struct bytes table = line_table_of(at, code);
    size_t size = (size_t)(table.end - table.next);
    uint64_t hash = hash_mix((uint64_t)number_at(code, at->first_line) << 32 | size,
                             checksum(table.next, size < FINGERPRINTED_LINE_BYTES ? size : FINGERPRINTED_LINE_BYTES));
    return add_end_of(add_end_of(hash, string_at(at, pointer_at(code, at->name))),
                      string_at(at, pointer_at(code, at->file)));
}

/* Since 3.11 a position points into its code, so one word says both. */
uint64_t python_hash_stack(const struct interpreter *python, const char *state) {
    const struct python_layout at = python->layout;
    const char *frame = innermost_frame(&at, state);
    uint64_t hash = 0;
    for (unsigned left = MOST_PYTHON_FRAMES + MOST_SKIPPED_FRAMES; frame && left; left--) {
        if (at.instructions)
            hash = hash * 0x9e3779b97f4a7c15 + (uintptr_t)pointer_at(frame, at.position);
        else
            hash = hash * 0x9e3779b97f4a7c15 + (uintptr_t)code_of(&at, frame) +
                   ((uint64_t)number_at(frame, at.position) << 47);
        frame = pointer_at(frame, at.previous);
    }
    return hash;
}
