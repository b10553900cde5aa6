/* A note: a list of key=value fields. docs/trace-format.md lists the kinds. Every value is untrusted. */
#pragma once

#include "tools/trace/stream.h"

struct note {
    const char *kind;
    uint64_t ticks; /* see process_time */
    uint32_t tid;
    size_t size;
    char fields[];
};

/* Copies a loaded block. The result is released with free(). */
struct note *note_from_block(const struct block *block);

bool note_is(const struct note *note, const char *kind);

/* These accept a NULL note. The text is NULL if the field is absent. */
const char *note_text(const struct note *note, const char *key);
int64_t note_number(const struct note *note, const char *key, int64_t absent);

/* Walks a field that repeats: for (const char *value = NULL; (value = note_next(note, "arg", value));) */
const char *note_next(const struct note *note, const char *key, const char *previous);

/* The value of a variable among the note's `env` fields, or NULL. */
const char *note_variable(const struct note *note, const char *name);
