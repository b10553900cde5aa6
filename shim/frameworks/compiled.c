#include "shim/frameworks/compiled.h"

#include "common/python_files.h"
#include "shim/base/hash.h"
#include "shim/base/map.h"
#include "shim/base/pages.h"
#include "shim/process/trace.h"
#include "shim/stacks/attempt.h"
#include "shim/stacks/python.h"
#include "shim/stacks/variants.h"

enum {
    MOST_FUNCTIONS = 4096,
    ALL_TOLD = 256, /* of one function's compilations. After those, each time that they have grown by a 64th */
};

struct record {
    uint64_t count, told_count, ns, reshaped;
    struct shapes shapes; /* of the last */
};

static struct lock lock;
static struct map records, callers_by_stack;
static unsigned record_count;

static uint64_t users_place(const struct interpreter *python, const char *state) {
    struct python_frame frames[MOST_PYTHON_FRAMES];
    char buffer[LONGEST_PYTHON_NAME];
    unsigned count = python_walk(python, state, frames);
    for (unsigned i = 0; i < count; i++) {
        struct text file = text_in(buffer, sizeof buffer);
        python_add_file(python, frames[i].code, &file);
        if (!python_file_is_installed(buffer))
            return hash_mix(python_fingerprint(python, frames[i].code), (uint64_t)frames[i].offset) | 1;
    }
    return 1;
}

struct search {
    uint64_t stack, place;
    bool is_new;
};

static void find_caller(void *argument) {
    struct search *search = argument;
    const struct interpreter *python = interpreter_find();
    const char *state = interpreter_own_state(python);
    search->stack = python_hash_stack(python, state);
    search->place = map_get(&callers_by_stack, search->stack);
    search->is_new = !search->place;
    search->place = search->is_new ? users_place(python, state) : search->place;
}

/* All lambdas have one name, so they are told apart by the place in the user's code that calls them. */
uint32_t compiled_function(struct span name, uint32_t site) {
    bool is_lambda = site && globs_match("<lambda> lambda _lambda _lambda_", ' ', name);
    struct search search = {0};
    if (is_lambda && attempt(find_caller, &search) && search.is_new)
        map_remember(&callers_by_stack, search.stack, search.place);
    name = is_lambda ? span_of("<lambda>") : name;
    return layer_number(0, name, name, search.place);
}

void shapes_add(struct shapes *shapes, const int64_t *dimensions, size_t rank) {
    if (rank >= shapes->capacity - shapes->count) {
        shapes->capacity = shapes->count;
        return;
    }
    shapes->words[shapes->count++] = (int64_t)rank;
    for (size_t i = 0; i < rank; i++)
        shapes->words[shapes->count++] = dimensions[i];
}

static void note_shape(struct note *note, const struct text_field *field, const int64_t *shape) {
    struct text *text = note_begin_field(note, field);
    for (int64_t i = 1; i <= shape[0]; i++)
        text_format(text, i > 1 ? " %ld" : "%ld", (long)shape[i]);
    note_end_field(note);
}

/* Where the first shape that differs starts, or -1. */
static ptrdiff_t first_difference(const struct shapes *a, const struct shapes *b) {
    for (size_t at = 0; at < a->count && at < b->count; at += 1 + (size_t)a->words[at])
        if (a->words[at] != b->words[at] ||
            memcmp(a->words + at, b->words + at, (1 + (size_t)a->words[at]) * sizeof *a->words) != 0)
            return (ptrdiff_t)at;
    return -1;
}

static void note_again(struct record *record, uint32_t site, const struct shapes *shapes) {
    ptrdiff_t at = first_difference(&record->shapes, shapes);
    record->reshaped += at >= 0;
    if (record->count > ALL_TOLD && record->count < record->told_count + record->told_count / 64)
        return;
    record->told_count = record->count;
    struct note note = note_begin(NOTE(recompiled));
    note_number(&note, FIELD(recompiled, site), site);
    note_number(&note, FIELD(recompiled, count), (int64_t)record->count);
    note_number(&note, FIELD(recompiled, ns), (int64_t)record->ns);
    if (shapes->count)
        note_number(&note, FIELD(recompiled, reshaped), (int64_t)record->reshaped);
    if (at >= 0) {
        note_shape(&note, FIELD(recompiled, old_shape), record->shapes.words + at);
        note_shape(&note, FIELD(recompiled, new_shape), shapes->words + at);
    }
    trace_note(&note);
}

static void keep_shapes(struct shapes *kept, const struct shapes *shapes) {
    if (shapes->count > kept->capacity) {
        kept->words = arena_allocate(2 * shapes->count * sizeof *kept->words);
        kept->capacity = kept->words ? 2 * shapes->count : 0;
    }
    kept->count = shapes->count <= kept->capacity ? shapes->count : 0;
    if (kept->count)
        memcpy(kept->words, shapes->words, kept->count * sizeof *kept->words);
}

void compiled_note(uint32_t site, uint64_t ns, const struct shapes *shapes) {
    uint32_t function = variant_layer(site);
    lock_take(&lock);
    struct record *record = (struct record *)map_get(&records, function);
    if (!record && function && record_count < MOST_FUNCTIONS && (record = arena_allocate(sizeof *record))) {
        record_count++;
        map_put(&records, function, (uintptr_t)record);
    }
    if (record && record->count++) {
        record->ns += ns;
        note_again(record, site, shapes);
    }
    if (record)
        keep_shapes(&record->shapes, shapes);
    lock_release(&lock);
}

void compiled_after_fork(void) {
    map_clear(&records);
    record_count = 0;
}
