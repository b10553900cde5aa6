#include "tools/trace/note.h"

#include "common/span.h"

static const char *after_key(const char *field, const char *key) {
    size_t length = strlen(key);
    return strncmp(field, key, length) == 0 && field[length] == '=' ? field + length + 1 : NULL;
}

static const char *find(const struct note *note, const char *key, const char *previous) {
    if (!note)
        return NULL;
    const char *field = previous ? previous + strlen(previous) + 1 : note->fields;
    for (; field < note->fields + note->size; field += strlen(field) + 1)
        if (after_key(field, key))
            return after_key(field, key);
    return NULL;
}

static struct note *note_new(uint64_t ticks, uint32_t tid, const void *fields, size_t size) {
    struct note *note = allocate(sizeof *note + size + 1);
    note->ticks = ticks;
    note->tid = tid;
    note->size = size;
    memcpy(note->fields, fields, size);
    const char *kind = find(note, "kind", NULL);
    note->kind = kind ? kind : "";
    return note;
}

struct note *note_from_block(const struct block *block) {
    return note_new(block->header.origin.ticks, block->header.origin.tid, block->body, block->header.body_size);
}

struct note *note_copy(const struct note *note) {
    return note_new(note->ticks, note->tid, note->fields, note->size);
}

bool note_is(const struct note *note, const struct note_kind *kind) {
    return strcmp(note->kind, kind->name) == 0;
}

const char *note_next(const struct note *note, const struct text_field *field, const char *previous) {
    return find(note, field->key, previous);
}

const char *note_text(const struct note *note, const struct text_field *field) {
    return find(note, field->key, NULL);
}

const char *note_digits(const struct note *note, const struct number_field *field) {
    return find(note, field->key, NULL);
}

int64_t note_number(const struct note *note, const struct number_field *field, int64_t absent) {
    const char *text = note_digits(note, field);
    return text && *text ? span_number(span_of(text)) : absent;
}

const char *note_variable(const struct note *note, const char *name) {
    for (const char *entry = NULL; (entry = note_next(note, FIELD(variables, env), entry));)
        if (after_key(entry, name))
            return after_key(entry, name);
    return NULL;
}
