#include "tools/trace/row.h"

#include "common/api_rows.h"
#include "tools/base/map.h"

enum {
    MAX_MEMBERS = 2048,
    MAX_STRUCT_SIZE = 1 << 16,
    MAX_ROW_LENGTH = 1 << 17
};

static struct map shared_rows;

static bool parse_signature(struct row *row) {
    row->signature = allocate(sizeof *row->signature);
    if (!signature_parse(span_of(row->text), row->signature))
        return false;
    /* An older trace knows fewer effects. Those that say where its arguments lie are its own affair. */
    struct span known = api_function(row->signature->name, 0);
    if (signature_family(known) == row->signature->family)
        row->signature->traits |= signature_traits(known) & ~(uint64_t)(TRAIT_MEMORY | TRAIT_STATUS);
    return true;
}

static struct member parse_member(enum type_kind kind, struct span text) {
    struct member member = {0};
    if (kind != TYPE_VARIANT)
        member.name = span_cut(&text, ',');
    member.number = span_number(span_cut(&text, ','));
    if (kind != TYPE_ENUM)
        member.type = value_type_parse(span_cut(&text, ','));
    member.count = (unsigned)span_number(text) & 0xffff;
    return member;
}

static bool parse_type(struct row *row) {
    struct type *type = &row->type;
    struct span rest = span_of(row->text);
    span_cut(&rest, ';');
    span_cut(&rest, ';');
    struct span kind = span_cut(&rest, ';');
    type->kind = span_is(kind, "enum")          ? TYPE_ENUM
                 : span_starts(kind, "struct,") ? TYPE_STRUCT
                 : span_is(kind, "variant")     ? TYPE_VARIANT
                                                : TYPE_UNKNOWN;
    int64_t size = type->kind == TYPE_STRUCT ? span_number(span_of(kind.text + strlen("struct,"))) : 4;
    if (size <= 0 || size > MAX_STRUCT_SIZE)
        return false;
    type->size = (unsigned)size;
    while (rest.length && type->members.count < MAX_MEMBERS)
        *VECTOR_PUSH(type->members) = parse_member(type->kind, span_cut(&rest, ';'));
    return true;
}

static struct row *row_parse(const char *text, bool is_function) {
    if (!text || strlen(text) > MAX_ROW_LENGTH)
        return NULL;
    uint64_t key = map_key(span_of(text));
    struct row *row = map_get(&shared_rows, key);
    if (row) {
        if (strcmp(row->text, text) != 0 || is_function != (row->signature != NULL))
            return NULL;
        row->references++;
        return row;
    }
    row = allocate(sizeof *row);
    row->references = 1;
    row->text = string_copy(text);
    row->name = string_format("%.*s", (int)strcspn(text, ";"), text);
    map_put(&shared_rows, key, row);
    if (is_function ? parse_signature(row) : parse_type(row))
        return row;
    row_release(row);
    return NULL;
}

struct row *row_parse_function(const char *text) {
    return row_parse(text, true);
}

struct row *row_parse_type(const char *text) {
    return row_parse(text, false);
}

void row_release(struct row *row) {
    if (--row->references)
        return;
    map_remove(&shared_rows, map_key(span_of(row->text)));
    free(row->type.members.items);
    free(row->signature);
    free(row->name);
    free(row->text);
    free(row);
}

const struct member *type_member_numbered(const struct type *type, int64_t number) {
    /* Enums have 32 bits, and a row may write them signed or unsigned. */
    for (size_t i = 0; type && i < type->members.count; i++)
        if ((uint32_t)type->members.items[i].number == (uint32_t)number)
            return &type->members.items[i];
    return NULL;
}

const struct member *type_member_named(const struct type *type, const char *name) {
    for (size_t i = 0; type && i < type->members.count; i++)
        if (span_is(type->members.items[i].name, name))
            return &type->members.items[i];
    return NULL;
}
