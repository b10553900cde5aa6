#include "tools/convert/writer/rows.h"

#include "common/block.h"

enum {
    MOST_REMEMBERED = 4096
};

/* Holding the object keeps it as it is, and its address from being used again. */
struct remembered {
    struct object *object;
    uint32_t row;
};

static uint64_t mix(uint64_t key, uint64_t more) {
    return checksum((uint64_t[]){key, more}, 2 * sizeof key);
}

static bool is_address(struct value value, const struct argument *raw) {
    uint64_t word = 0;
    if (value.kind == VALUE_BYTE && raw->size == sizeof word)
        memcpy(&word, raw->bytes, sizeof word);
    return value.kind == VALUE_HANDLE || value.kind == VALUE_POINTER || word_may_be_address(word);
}

static uint64_t key_of_values(const struct arguments *arguments) {
    uint64_t key = arguments->call->function->id;
    for (int i = 0; i < arguments->signature->parameter_count; i++) {
        const struct argument *raw = &arguments->raw[i];
        if (signature_keeping(arguments->signature, i) != KEPT_VALUE)
            continue;
        if (arguments->signature->parameters[i].access == ACCESS_VALUE) {
            key = mix(key, raw->value);
            continue;
        }
        key = mix(key, is_address(argument_value(arguments, i), raw) ? raw->size : checksum(raw->bytes, raw->size));
    }
    return key;
}

/* Its first number is its address. */
static uint64_t key_of_plan(struct payload plan) {
    const uint8_t *at = plan.bytes, *end = at + plan.size;
    uint64_t address;
    varint_take(&at, end, &address);
    return checksum(at, (size_t)(end - at));
}

static void add_payload(struct bytes *bytes, struct payload payload) {
    bytes_end_at(bytes, varint_put_bytes(bytes_room(bytes, VARINT_MAX + payload.size),
                                         payload.size ? payload.bytes : NULL, payload.size));
}

static void add_arguments(struct bytes *bytes, const struct arguments *arguments) {
    uint8_t *joined = allocate(arguments->call->arguments.size + (size_t)2 * VARINT_MAX * (MAX_PARAMETERS + 1));
    uint8_t *end = arguments->are_known ? arguments_join(arguments->signature, arguments->raw, false, joined) : joined;
    add_payload(bytes, (struct payload){joined, (size_t)(end - joined)});
    free(joined);
}

static uint32_t row_of_object(struct rows *rows, const struct object *object);

/* The recursion ends, since the model bounds the height of an object. */
static void state(struct rows *rows, const struct record *record, enum object_part part, unsigned place,
                  struct statement *statement) {
    if (!record || statement->bytes.size > SLOT_SIZE) /* no row will take it */
        return;
    struct arguments arguments;
    arguments_decode(&arguments, &record->call);
    struct bytes *bytes = &statement->bytes;
    uint64_t start[] = {record->call.function->id, part, place, 0, part == PART_DESTRUCTION ? record->call.id : 0};
    for (size_t i = 0; i < COUNT_OF(start); i++)
        bytes_add_number(bytes, start[i]);
    add_arguments(bytes, &arguments);
    add_payload(bytes, record->call.outputs);
    add_payload(bytes, record->call.plan);
    statement->key = mix(mix(statement->key + place, key_of_values(&arguments)), key_of_plan(record->call.plan));
    for (size_t i = 0; i < record->children.count; i++) {
        const struct child *child = &record->children.items[i];
        bool is_stream = arguments.signature->parameters[child->parameter].access == ACCESS_VALUE &&
                         signature_keeping(arguments.signature, child->parameter) != KEPT_CONTENT;
        uint64_t named[] = {is_stream ? 0 : row_of_object(rows, child->object), child->parameter, child->element};
        for (size_t j = 0; named[0] && j < COUNT_OF(named); j++)
            bytes_add_number(bytes, named[j]);
        statement->key = mix(statement->key, checksum(named, sizeof named));
    }
    bytes_add_number(bytes, 0);
}

/* `start` is the part of the row before its stated calls. */
static void *find_or_add(struct rows *rows, uint64_t key, const void *start, size_t size, struct bytes stated) {
    void *row = map_get(&rows->by_key, key);
    if (row)
        return row;
    struct bytes whole = {0};
    bytes_add(&whole, start, size);
    bytes_add(&whole, stated.start, stated.size);
    if ((row = writer_add_row(rows->writer, (const struct row_header *)whole.start, whole.size)))
        map_put(&rows->by_key, key, row);
    free(whole.start);
    return row;
}

static uint32_t add_object(struct rows *rows, const struct object *object) {
    struct statement statement = {.key = ROW_OBJECT};
    if (object->destruction) {
        state(rows, object->destruction, PART_DESTRUCTION, 0, &statement);
    } else {
        state(rows, object->creation, PART_CREATION, 0, &statement);
        state(rows, object->filling, PART_FILLING, object->filling_element, &statement);
        for (size_t i = 0; i < object->settings.count; i++)
            state(rows, object->settings.items[i], PART_SETTING, 0, &statement);
    }
    const struct row_header header = {.sort = ROW_OBJECT};
    const struct row_header *row = find_or_add(rows, statement.key, &header, sizeof header, statement.bytes);
    rows->bounds |= row ? 0 : BOUND_DESCRIPTORS;
    free(statement.bytes.start);
    return row ? row->number : 0;
}

/* 0 if there is no room. */
static uint32_t row_of_object(struct rows *rows, const struct object *object) {
    struct remembered *known = map_get(&rows->by_object, (uintptr_t)object);
    if (known)
        return known->row;
    uint32_t row = add_object(rows, object);
    if (object->height) {
        map_put(&rows->by_object, (uintptr_t)object, known = allocate(sizeof *known));
        *known = (struct remembered){object_retain(object), row};
    }
    return row;
}

static void forget(void *value) {
    struct remembered *known = value;
    object_release(known->object);
    free(known);
}

void rows_state_call(struct rows *rows, const struct record *call, struct statement *statement) {
    if (rows->by_object.count > MOST_REMEMBERED)
        map_free(&rows->by_object, forget);
    state(rows, call, PART_CREATION, 0, statement);
}

struct kind_row *rows_kind(struct rows *rows, const struct kind_row *wanted, const struct statement *statement) {
    const size_t what = offsetof(struct kind_row, stream);
    struct statement call = statement ? *statement : (struct statement){0};
    struct kind_row row = *wanted;
    uint64_t key = mix(checksum((const char *)&row + what, sizeof row - what) + row.header.sort, call.key);
    row.call_size = (uint16_t)call.bytes.size;
    struct kind_row *found = find_or_add(rows, key, &row, sizeof row, call.bytes);
    rows->bounds |= found ? 0 : BOUND_KINDS;
    return found;
}

void rows_free(struct rows *rows) {
    map_free(&rows->by_key, NULL);
    map_free(&rows->by_object, forget);
}
