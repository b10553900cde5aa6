#include "tools/trace/catalog.h"

#include "tools/trace/limits.h"

enum {
    MAX_ROWS_OF_A_TYPE = 32,
    NOTE_OVERHEAD = 64
};

struct type_rows {
    size_t count;
    struct row *rows[MAX_ROWS_OF_A_TYPE];
};

static struct function *add_function(struct catalog *catalog, struct row *row) {
    struct function *function = allocate(sizeof *function);
    *function = (struct function){.name = row->name,
                                  .index = (unsigned)catalog->functions.count,
                                  .traits = row->signature->traits,
                                  .role = row->signature->role,
                                  .signature = row->signature,
                                  .catalog = catalog,
                                  .row = row,
                                  .library_id = -1};
    return *VECTOR_PUSH(catalog->functions) = function;
}

static bool read_function(struct catalog *catalog, const struct note *note) {
    uint64_t id = (uint64_t)note_number(note, FIELD(function, id), -1);
    struct row *row = catalog->functions.count < LIMIT_FUNCTIONS && id <= UINT16_MAX
                          ? row_parse_function(note_text(note, FIELD(function, row)))
                          : NULL;
    if (!row)
        return false;
    struct function *function = add_function(catalog, row);
    function->id = (unsigned)id;
    function->version = (unsigned)note_number(note, FIELD(function, version), 0);
    function->not_ready = note_number(note, FIELD(function, not_ready), 0);
    int64_t counter = note_number(note, FIELD(function, counter), -1);
    function->counter = counter >= 0 && counter < LANE_COUNTERS ? (int)counter : -1;
    function->library_id = note_number(note, FIELD(function, library), -1);
    while (catalog->by_id.count <= id)
        *VECTOR_PUSH(catalog->by_id) = catalog->functions.items[0];
    catalog->by_id.items[id] = function;
    return true;
}

static bool read_type(struct catalog *catalog, const struct note *note) {
    struct row *row = catalog->types.count < LIMIT_TYPES ? row_parse_type(note_text(note, FIELD(type, row))) : NULL;
    if (!row)
        return false;
    uint64_t key = map_key(span_of(row->name));
    struct type_rows *known = map_get(&catalog->types, key);
    if (!known)
        map_put(&catalog->types, key, known = allocate(sizeof *known));
    bool is_new = known->count < MAX_ROWS_OF_A_TYPE;
    for (size_t i = 0; i < known->count; i++)
        is_new &= known->rows[i] != row;
    if (is_new)
        known->rows[known->count++] = row;
    else
        row_release(row);
    return true;
}

static void index_fields(struct map *map, const struct note *note, const struct text_field *field) {
    for (const char *text = NULL; (text = note_next(note, field, text));) {
        size_t digits = strspn(text, "0123456789");
        if (text[digits])
            map_put(map, (uint64_t)span_number(span_of(text)), (char *)text + digits + 1);
    }
}

static void index_stack(struct stack_index *index, const struct note *note) {
    index_fields(&index->frames, note, FIELD(stack, frame));
    index_fields(&index->codes, note, FIELD(stack, code));
    index_fields(&index->binaries, note, FIELD(stack, binary));
    index_fields(&index->layers, note, FIELD(stack, layer));
    index_fields(&index->variants, note, FIELD(stack, variant));
}

static uint64_t call_key(uint64_t lane, uint64_t serial) {
    return serial << 16 ^ lane;
}

static bool add_note(struct catalog *catalog, struct note *note) {
    if (note_is(note, NOTE(function)) || note_is(note, NOTE(type))) {
        bool understood = note_is(note, NOTE(type)) ? read_type(catalog, note) : read_function(catalog, note);
        free(note);
        return understood;
    }
    *VECTOR_PUSH(catalog->notes) = note;
    if (note_is(note, NOTE(library)))
        map_put(&catalog->libraries, (uint64_t)note_number(note, FIELD(library, id), -1), note);
    else if (note_is(note, NOTE(kernel)) && note_text(note, FIELD(kernel, name)))
        map_put(&catalog->kernels, (uint64_t)note_number(note, FIELD(kernel, id), -1),
                (char *)note_text(note, FIELD(kernel, name)));
    else if (note_is(note, NOTE(lt_algorithm)) && note_text(note, FIELD(lt_algorithm, bytes)))
        map_put(&catalog->lt_algorithms, map_key(span_of(note_text(note, FIELD(lt_algorithm, bytes)))), note);
    else if (note_is(note, NOTE(reason)) && note_text(note, FIELD(reason, text)))
        map_put(&catalog->reasons,
                call_key(note_number(note, FIELD(reason, lane), 0), note_number(note, FIELD(reason, serial), -1)),
                (char *)note_text(note, FIELD(reason, text)));
    else if (note_is(note, NOTE(failure)))
        map_put(&catalog->failures,
                call_key(note_number(note, FIELD(failure, lane), 0), note_number(note, FIELD(failure, serial), -1)),
                note);
    else if (note_is(note, NOTE(stack)))
        index_stack(catalog->stacks, note);
    else if (note_is(note, NOTE(crash)))
        catalog->crash = note;
    return true;
}

/* The crash note lies in the first slot, and is read as a stream of one block. */
bool crash_block_load(struct block *block, struct trace_file *file) {
    struct stream_slot first = {0};
    uint64_t offset = CRASH_OFFSET - sizeof(struct slot_header);
    struct stream stream = {file, offset, offset + file->header.crash_size, {&first, 1}};
    return file->header.crash_size && block_load(block, &stream, offset);
}

void catalog_read(struct catalog *catalog, const struct stream *notes) {
    struct damage *damage = &notes->file->damage;
    struct block block = {0};
    size_t bytes = 0;
    *catalog = (struct catalog){0};
    catalog->stacks = allocate(sizeof *catalog->stacks);
    add_function(catalog, row_parse_function("unknown;-;;void,void;;"))->counter = -1;
    catalog->functions.items[0]->id = UINT16_MAX - EVENT_CALL;
    for (struct block_walk walk = block_walk_start(notes); block_walk_next(&walk);) {
        if ((bytes += (size_t)walk.header.body_size + NOTE_OVERHEAD) > LIMIT_NOTE_BYTES) {
            damage->over_limits = true;
            break;
        }
        if (block_load(&block, notes, walk.offset) && block.header.kind == BLOCK_NOTE &&
            !add_note(catalog, note_from_block(&block)))
            damage->corrupt = true;
    }
    if (crash_block_load(&block, notes->file))
        add_note(catalog, note_from_block(&block));
    block_free(&block);
    for (size_t i = 0; i < catalog->functions.count; i++)
        catalog->functions.items[i]->library = catalog_library(catalog, catalog->functions.items[i]->library_id);
}

static void release_type_rows(void *value) {
    struct type_rows *known = value;
    for (size_t i = 0; i < known->count; i++)
        row_release(known->rows[i]);
    free(known);
}

void catalog_free(struct catalog *catalog) {
    for (size_t i = 0; i < catalog->notes.count; i++)
        free(catalog->notes.items[i]);
    for (size_t i = 0; i < catalog->functions.count; i++) {
        row_release(catalog->functions.items[i]->row);
        free(catalog->functions.items[i]);
    }
    free(catalog->notes.items);
    free(catalog->functions.items);
    free(catalog->by_id.items);
    map_free(&catalog->libraries, NULL);
    if (catalog->stacks) {
        map_free(&catalog->stacks->frames, NULL);
        map_free(&catalog->stacks->codes, NULL);
        map_free(&catalog->stacks->binaries, NULL);
        map_free(&catalog->stacks->resolved, NULL);
        map_free(&catalog->stacks->layers, NULL);
        map_free(&catalog->stacks->variants, NULL);
        map_free(&catalog->stacks->resolved_layers, NULL);
        map_free(&catalog->stacks->resolved_variants, free);
        free(catalog->stacks);
    }
    map_free(&catalog->kernels, NULL);
    map_free(&catalog->reasons, NULL);
    map_free(&catalog->failures, NULL);
    map_free(&catalog->lt_algorithms, NULL);
    map_free(&catalog->types, release_type_rows);
    *catalog = (struct catalog){0};
}

const struct note *catalog_library(const struct catalog *catalog, int64_t id) {
    return id < 0 ? NULL : map_get(&catalog->libraries, (uint64_t)id);
}

const char *catalog_kernel(const struct catalog *catalog, int64_t id) {
    return id < 0 ? NULL : map_get(&catalog->kernels, (uint64_t)id);
}

const char *catalog_reason(const struct catalog *catalog, uint32_t lane, uint64_t serial) {
    return map_get(&catalog->reasons, call_key(lane, serial));
}

const struct note *catalog_failure(const struct catalog *catalog, uint32_t lane, uint64_t serial) {
    return map_get(&catalog->failures, call_key(lane, serial));
}

const struct note *catalog_lt_algorithm(const struct catalog *catalog, struct span bytes) {
    char hex[256];
    size_t length = 0;
    for (size_t i = 0; i < bytes.length && length < sizeof hex; i++) {
        hex[length++] = "0123456789abcdef"[(uint8_t)bytes.text[i] >> 4];
        hex[length++] = "0123456789abcdef"[bytes.text[i] & 15];
    }
    return length ? map_get(&catalog->lt_algorithms, map_key((struct span){hex, length})) : NULL;
}

const struct type *catalog_type(const struct catalog *catalog, struct span name, unsigned version) {
    const struct type_rows *known = map_get(&catalog->types, map_key(name));
    if (!known)
        return NULL;
    for (size_t i = 0; known->count > 1 && i < known->count; i++) {
        const char *text = known->rows[i]->text;
        if (row_applies((struct span){text, strnlen(text, name.length + 32)}, version))
            return &known->rows[i]->type;
    }
    /* The shim wrote the row that it used, even where a type belongs to a library that is numbered otherwise. */
    return &known->rows[known->count - 1]->type;
}

const struct note *catalog_next(const struct catalog *catalog, const struct note_kind *kind, size_t *position) {
    while (*position < catalog->notes.count) {
        const struct note *note = catalog->notes.items[(*position)++];
        if (note_is(note, kind))
            return note;
    }
    return NULL;
}

const struct note *catalog_last(const struct catalog *catalog, const struct note_kind *kind) {
    for (size_t i = catalog->notes.count; i-- > 0;)
        if (note_is(catalog->notes.items[i], kind))
            return catalog->notes.items[i];
    return NULL;
}
