#include "shim/frameworks/objects.h"

#include "shim/arch/arch.h"
#include "shim/stacks/attempt.h"
#include "shim/stacks/python.h"

/* From the end of an object's header, in every release from 3.8 to 3.15. A test tries each. */
enum {
    TYPE_NAME = 8,
    TYPE_FLAGS = 152,
    TYPE_DICTIONARY_OFFSET = 272,
    DICTIONARY_KEYS = 16,
    DICTIONARY_VALUES = 24,
};

enum {
    FLAG_MANAGED_DICTIONARY = 1 << 4,
    FLAG_MADE_BY_A_CLASS = 1 << 9,
    FLAG_STRING = 1 << 28,
    FLAG_DICTIONARY = 1 << 29,
    WORD = sizeof(char *),
    USUAL_TYPE_OFFSET = 8, /* without a GIL, the header is longer */
    MOST_ITEMS = 1 << 16,
    LONGEST_TYPE_NAME = 100,
    LOWEST_ADDRESS = 1 << 16,
};

/* A fault is survived, but a debugger would stop at it, so what is plainly no address is not tried. */
static uintptr_t word_at(const char *object, intptr_t offset) {
    uintptr_t word = 0, address = (uintptr_t)object;
    bool is_address = address >= LOWEST_ADDRESS && address % WORD == 0 && !(address >> 56);
    return is_address && arch_copy(&word, (const char *)(address + (uintptr_t)offset), sizeof word) ? word : 0;
}

const char *object_field(const struct interpreter *python, const char *object, size_t offset) {
    return (const char *)word_at(object, (intptr_t)(python->layout.type + WORD + offset));
}

const char *object_type(const struct interpreter *python, const char *object) {
    return (const char *)word_at(object, python->layout.type);
}

const char *object_out_of_cell(const struct interpreter *python, const char *local) {
    return object_type(python, local) == python->cell_type ? object_field(python, local, 0) : local;
}

static uintptr_t flags_of(const struct interpreter *python, const char *object) {
    return (uintptr_t)object_field(python, object_type(python, object), TYPE_FLAGS);
}

bool object_is_string(const struct interpreter *python, const char *object) {
    return flags_of(python, object) & FLAG_STRING;
}

void object_add_type_name(const struct interpreter *python, const char *object, struct text *text) {
    const char *name = object_field(python, object_type(python, object), TYPE_NAME);
    unsigned char next = 0;
    for (size_t i = 0; name && i < LONGEST_TYPE_NAME && arch_copy(&next, name + i, 1) && next >= ' '; i++)
        text_add(text, (struct span){(const char *)&next, 1});
}

struct string_job {
    const struct interpreter *python;
    const char *string;
    struct text *text;
    struct span wanted;
    bool is_wanted;
};

static void add_string(void *argument) {
    struct string_job *job = argument;
    python_add_string(job->python, job->string, job->text);
}

void object_add_string(const struct interpreter *python, const char *string, struct text *text) {
    if (object_is_string(python, string))
        attempt(add_string, &(struct string_job){python, string, .text = text});
}

static void compare_string(void *argument) {
    struct string_job *job = argument;
    job->is_wanted = python_string_is(job->python, job->string, job->wanted);
}

bool object_string_is(const struct interpreter *python, const char *string, const char *text) {
    struct string_job job = {python, string, .wanted = span_of(text)};
    return word_at(string, python->layout.string_length) == job.wanted.length && object_is_string(python, string) &&
           attempt(compare_string, &job) && job.is_wanted;
}

/* From 3.11 on it lies before the object, once something has asked for `__dict__`. */
static const char *dictionary_of(const struct interpreter *python, const char *object) {
    uintptr_t flags = flags_of(python, object);
    if (!(flags & FLAG_MADE_BY_A_CLASS))
        return NULL;
    if (python->minor >= 11 && flags & FLAG_MANAGED_DICTIONARY)
        return (const char *)word_at(object, python->layout.type == USUAL_TYPE_OFFSET ? -3 * WORD : -WORD);
    intptr_t offset = (intptr_t)object_field(python, object_type(python, object), TYPE_DICTIONARY_OFFSET);
    return offset > 0 ? (const char *)word_at(object, offset) : NULL;
}

const char *object_attribute(const struct interpreter *python, const char *object, const char *name) {
    for (struct items items = items_of(python, dictionary_of(python, object)); items_next(&items);)
        if (object_string_is(python, items.key, name))
            return items.value;
    return NULL;
}

/*
 * A dictionary's keys object has a header, a table of indices, and entries in their order. An entry ends with its key
 * and its value. Dictionaries that share their keys have their values apart.
 */
struct items items_of(const struct interpreter *python, const char *dictionary) {
    if (!(flags_of(python, dictionary) & FLAG_DICTIONARY))
        return (struct items){0};
    const char *keys = object_field(python, dictionary, DICTIONARY_KEYS);
    struct items items = {.values = object_field(python, dictionary, DICTIONARY_VALUES), .entry_size = 3 * WORD};
    uintptr_t size = word_at(keys, WORD), header = 5 * WORD;
    uintptr_t indices = size * (size <= UINT8_MAX ? 1 : size <= UINT16_MAX ? 2 : 4);
    if (python->minor >= 11) {
        bool has_hashes = !(size >> 16 & 0xff);
        header = 4 * WORD;
        indices = (uintptr_t)1 << (size >> 8 & 31);
        items.entry_size = has_hashes ? 3 * WORD : 2 * WORD;
    }
    if (python->minor >= 13 && items.values)
        items.values += WORD;
    items.entries = (const char *)((uintptr_t)keys + header + indices);
    items.count = word_at(keys, (intptr_t)header - WORD);
    items.count = items.count <= MOST_ITEMS ? items.count : 0;
    return items;
}

bool items_next(struct items *items) {
    while (items->index < items->count) {
        intptr_t index = (intptr_t)items->index++, end = (index + 1) * (intptr_t)items->entry_size;
        items->key = (const char *)word_at(items->entries, end - 2 * WORD);
        items->value =
            (const char *)(items->values ? word_at(items->values, index * WORD) : word_at(items->entries, end - WORD));
        if (items->key && items->value)
            return true;
    }
    return false;
}
