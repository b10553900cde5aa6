/* What an operation computes, as a list of named fields. Two calls with equal shapes differ at most in algorithm. */
#pragma once

#include "tools/libraries/data_type.h"
#include "tools/libraries/dims.h"
#include "tools/state/attribute.h"

enum {
    MAX_OP_FIELDS = 16,
    OP_NAME_SIZE = 32,
    OP_WORD_SIZE = sizeof(struct dims),
};

enum op_field_kind {
    FIELD_DIMS,
    FIELD_NUMBER, /* negative when unknown */
    FIELD_WORD,   /* empty when unknown */
};

struct op_field {
    char name[OP_NAME_SIZE];
    uint32_t kind;     /* an enum op_field_kind */
    uint16_t is_usual; /* such as a stride of 1, which people need not be told */
    uint16_t is_range; /* its word stands for several sizes, such as "1…64" */
    union {
        struct dims dims;
        int64_t number;
        char word[OP_WORD_SIZE];
    };
};

struct op_shape {
    char kind[OP_NAME_SIZE]; /* "conv_fwd", "matmul" and so on */
    double flops;            /* of one call; negative where it is undefined or unknown */
    int64_t tensor_bytes;    /* of its inputs and outputs, or -1 */
    size_t field_count;
    struct op_field *fields;
};

/* A shape that is being described, with room for its fields. */
struct op_draft {
    struct op_shape shape;
    struct op_field storage[MAX_OP_FIELDS + 1]; /* the last takes what does not fit */
    char algorithm[256];                        /* empty when unknown */
    uint64_t algorithm_key;                     /* tells apart algorithms that have no name */
    int64_t workspace_required, workspace_offered;
    bool is_fallback;
};

void op_draft_init(struct op_draft *draft, const char *kind);
void op_draft_set_kind(struct op_draft *draft, const char *kind);
void op_draft_set_lower_kind(struct op_draft *draft, struct span kind); /* in lower case */
void op_draft_set_algorithm(struct op_draft *draft, struct span name);
void op_draft_set_enum_algorithm(struct op_draft *draft, struct value algorithm);

struct op_field *op_add_dims(struct op_draft *draft, const char *name, const struct dims *dims);
struct op_field *op_add_number(struct op_draft *draft, const char *name, int64_t number);
struct op_field *op_add_word(struct op_draft *draft, const char *name, const char *word);
struct op_field *op_add_type(struct op_draft *draft, const char *name, const struct data_type *type);

/* Adds an argument as a number, if the function has it. `names` is as for argument_find. */
void op_add_argument(struct op_draft *draft, const char *name, const struct arguments *arguments, const char *names);

/* The constant's name in lower case, without its first `skipped_words`. */
struct op_field *op_add_enum(struct op_draft *draft, const char *name, struct value value, int skipped_words);
void enum_short_name(char *name, size_t size, struct value value, int skipped_words);

/* Adds m, n, k and batch, and sets the FLOPs. */
void op_add_product(struct op_draft *draft, int64_t m, int64_t n, int64_t k, int64_t batch,
                    const struct data_type *type);

/* A field's sizes are its dimensions or its number. A word has none. */
static inline size_t op_field_size_count(const struct op_field *field) {
    return field->kind == FIELD_DIMS ? field->dims.count : field->kind == FIELD_NUMBER;
}

static inline int64_t *op_field_sizes(const struct op_field *field) {
    return (int64_t *)(field->kind == FIELD_DIMS ? field->dims.items : &field->number);
}

/* Makes the range from `least` to `most` take in the sizes of a field like them. */
void op_field_widen(struct op_field *least, struct op_field *most, const struct op_field *field);

/* Where they differ, `least` becomes the range in words, as in "8×1…512". */
void op_field_show_range(struct op_field *least, const struct op_field *most);

/* Equal for equal shapes, in any trace. */
uint64_t op_shape_key(const struct op_shape *shape);

/* The copy's fields are released with free(). */
struct op_shape op_shape_copy(const struct op_shape *shape);

/* NULL if it has no such field. */
const struct op_field *op_shape_field(const struct op_shape *shape, const char *name);

/* Empty, or -1, if it has no such field or that is unknown. */
const char *op_shape_word(const struct op_shape *shape, const char *name);
int64_t op_shape_number(const struct op_shape *shape, const char *name);
