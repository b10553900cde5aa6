#include "tools/trace/note.h"

#include "common/span.h"

struct note *note_from_block(const struct block *block) {
    struct note *note = allocate(sizeof *note + block->header.body_size + 1);
    note->ticks = block->header.origin.ticks;
    note->tid = block->header.origin.tid;
    note->size = block->header.body_size;
    memcpy(note->fields, block->body, note->size);
    const char *kind = note_text(note, "kind");
    note->kind = kind ? kind : "";
    return note;
}

bool note_is(const struct note *note, const char *kind) {
    return strcmp(note->kind, kind) == 0;
}

static const char *after_key(const char *field, const char *key) {
    size_t length = strlen(key);
    return strncmp(field, key, length) == 0 && field[length] == '=' ? field + length + 1 : NULL;
}

const char *note_next(const struct note *note, const char *key, const char *previous) {
    if (!note)
        return NULL;
    const char *field = previous ? previous + strlen(previous) + 1 : note->fields;
    for (; field < note->fields + note->size; field += strlen(field) + 1)
        if (after_key(field, key))
            return after_key(field, key);
    return NULL;
}

const char *note_text(const struct note *note, const char *key) {
    return note_next(note, key, NULL);
}

int64_t note_number(const struct note *note, const char *key, int64_t absent) {
    const char *text = note_text(note, key);
    return text && *text ? span_number(span_of(text)) : absent;
}

const char *note_variable(const struct note *note, const char *name) {
    for (const char *entry = NULL; (entry = note_next(note, "env", entry));)
        if (after_key(entry, name))
            return after_key(entry, name);
    return NULL;
}
