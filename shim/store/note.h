/* Builds notes. Safe in a signal handler. */
#pragma once

#include "common/format.h"
#include "common/notes.h"
#include "shim/base/text.h"

struct note {
    struct text body;
};

struct note note_begin(const struct note_kind *kind);

void note_number(struct note *note, const struct number_field *field, int64_t value);
void note_text(struct note *note, const struct text_field *field, const char *value);
void note_format(struct note *note, const struct text_field *field, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* For a field that is built in several steps. */
struct text *note_begin_field(struct note *note, const struct text_field *field);
void note_end_field(struct note *note);

/* Makes a block of it in `block`, whose `capacity` may be less than the body's size. Returns its size, or 0. */
size_t note_pack(const struct note *note, struct block_header *block, size_t capacity);

/* Writes it to the open file. */
void note_write(const struct note *note, bool essential);

void note_discard(struct note *note);
