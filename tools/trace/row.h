/* Parsed rows of the API tables. Equal rows are shared, so that a thousand ranks cost no more than one. */
#pragma once

#include "common/signature.h"
#include "tools/base/alloc.h"

enum type_kind {
    TYPE_UNKNOWN,
    TYPE_ENUM,
    TYPE_STRUCT,
    TYPE_VARIANT,
};

/* A constant of an enum, a field of a struct, or a case of a variant. */
struct member {
    struct span name;
    int64_t number; /* the value, the offset or the selector's value */
    struct value_type type;
    unsigned count; /* of a field that is an array, or 0 */
};

struct type {
    enum type_kind kind;
    unsigned size;
    VECTOR(struct member) members;
};

struct row {
    unsigned references;
    char *text;
    char *name;
    struct signature *signature; /* of a function */
    struct type type;            /* of a type */
};

/* NULL if the text is malformed. */
struct row *row_parse_function(const char *text);
struct row *row_parse_type(const char *text);
void row_release(struct row *row);

/* Both accept a NULL type, and give NULL if there is no such member. */
const struct member *type_member_numbered(const struct type *type, int64_t number);
const struct member *type_member_named(const struct type *type, const char *name);
