/* Builds notes. Safe in a signal handler. */
#pragma once

#include "common/format.h"
#include "shim/base/text.h"

struct note {
    struct text body;
};

struct note note_begin(const char *kind);

/* `format` starts with "key=". */
void note_field(struct note *note, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For a field that is built in several steps on `body`. */
void note_end_field(struct note *note);

/* Makes a block of it in `block`, whose `capacity` may be less than the body's size. Returns its size, or 0. */
size_t note_pack(const struct note *note, struct block_header *block, size_t capacity);

/* Writes it to the open file. */
void note_write(const struct note *note, bool essential);

void note_discard(struct note *note);
