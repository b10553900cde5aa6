/* A note: a list of key=value fields. docs/trace-format.md lists the kinds. Every value is untrusted. */
#pragma once

#include "common/notes.h"
#include "tools/trace/stream.h"

struct note {
    const char *kind;
    uint64_t ticks; /* see process_time */
    uint32_t tid;
    size_t size;
    char fields[];
};

/* These copy. The result is released with free(). */
struct note *note_from_block(const struct block *block);
struct note *note_copy(const struct note *note);

/* Kinds and fields are named as NOTE(kind) and FIELD(kind, key), from common/notes.def. */
bool note_is(const struct note *note, const struct note_kind *kind);

/* These accept a NULL note. The text is NULL if the field is absent. */
const char *note_text(const struct note *note, const struct text_field *field);
int64_t note_number(const struct note *note, const struct number_field *field, int64_t absent);
const char *note_digits(const struct note *note, const struct number_field *field); /* a number as it was written */

/* Walks a field that repeats: for (const char *at = NULL; (at = note_next(note, FIELD(process, arg), at));) */
const char *note_next(const struct note *note, const struct text_field *field, const char *previous);

/* The value of a variable among the note's `env` fields, or NULL. */
const char *note_variable(const struct note *note, const char *name);
