/* Parses rows of the API tables, and splits recorded arguments by them. docs/trace-format.md has the grammar. */
#pragma once

#include "common/span.h"

enum {
    MAX_PARAMETERS = 48,
    NO_PARAMETER = -1
};

enum family {
    FAMILY_NONE,
#define LIBRARY(constant, ...) FAMILY_##constant,
#include "common/api/libraries.def"
#undef LIBRARY
    FAMILY_COUNT
};

enum value_kind {
    VALUE_VOID,
    VALUE_SIGNED,
    VALUE_UNSIGNED,
    VALUE_FLOAT,
    VALUE_POINTER,
    VALUE_HANDLE,
    VALUE_CHAR,
    VALUE_BYTE,  /* of a value whose type the table does not know */
    VALUE_NAMED, /* an enum, a struct or a variant: see the type's own row */
};

struct value_type {
    enum value_kind kind;
    unsigned size; /* 4 for every VALUE_NAMED, which is right for enums only */
    struct span name;
};

enum access {
    ACCESS_VALUE,
    ACCESS_COPY, /* a struct passed by value */
    ACCESS_IN,
    ACCESS_HOST_IN, /* may point to device memory, so it is read only where it plainly does not */
    ACCESS_OUT,
};

enum count_kind {
    COUNT_ONE,
    COUNT_FIXED,
    COUNT_PARAMETER,
    COUNT_TERMINATED,
};

struct parameter {
    struct span name;
    struct span c_type;
    enum access access;
    struct value_type type; /* of what is pointed to, where that is read */
    enum count_kind count_kind;
    int count;    /* the number of elements, or the parameter that gives it */
    int written;  /* an output parameter that gives a smaller count */
    int selector; /* the parameter that chooses a variant's type */
};

/* What a function does to the object in parameter `subject`. */
enum role {
    ROLE_NONE,
    ROLE_CREATE,
    ROLE_SET,
    ROLE_GET, /* reads an attribute, and fills in the descriptors that it is given for the answer */
    ROLE_DESTROY,
};

enum {
#define EFFECT(constant, word) TRAIT_BIT_##constant,
#include "common/api/effects.def"
#undef EFFECT
};

/* Wider than an int, which GCC and Clang allow. */
enum trait {
#define EFFECT(constant, word) TRAIT_##constant = 1ULL << TRAIT_BIT_##constant,
#include "common/api/effects.def"
#undef EFFECT
};

#define TRAITS_DEVICE_WORK \
    (TRAIT_LAUNCH | TRAIT_GRAPH_LAUNCH | TRAIT_COPY | TRAIT_MEMSET | TRAIT_COMPUTE | TRAIT_COLLECTIVE)
#define TRAITS_END_OF_CONTEXT (TRAIT_ENDS_CONTEXT | TRAIT_RELEASES_DEVICE | TRAIT_RESETS_DEVICE)

struct signature {
    struct span name;
    enum family family;
    struct span result_c_type;
    struct value_type result;
    uint64_t traits; /* its effects */
    enum role role;
    int subject;
    int key; /* the parameter that names the attribute of a ROLE_SET or ROLE_GET */
    int parameter_count;
    struct parameter parameters[MAX_PARAMETERS];
};

/* The spans point into `row`. Every parameter index in the result is in range. */
bool signature_parse(struct span row, struct signature *signature);
enum family signature_family(struct span row);
int signature_find(const struct signature *signature, const char *parameter);

uint64_t signature_traits(struct span row);

/* What a kind knows of a parameter, and so what is known of it in a call that is recorded by its kind alone. */
enum keeping {
    KEPT_NOTHING, /* pointers, scaling factors, outputs, and the driver's other handles */
    KEPT_VALUE,   /* without the pointers in it, if it is an array or a struct */
    KEPT_CONTENT, /* of a descriptor, but not its address */
};

enum keeping signature_keeping(const struct signature *signature, int parameter);

/* A coarse kind keeps only the range of these. */
static inline bool parameter_is_size(const struct parameter *parameter) {
    return parameter->access == ACCESS_VALUE &&
           (parameter->type.kind == VALUE_SIGNED || parameter->type.kind == VALUE_UNSIGNED);
}

/* An attribute of eight untyped bytes may be a pointer. */
static inline bool word_may_be_address(uint64_t word) {
    return word - (1ULL << 40) < 1ULL << 57;
}

/* What tells a handle from all others. Small numbers would be taken for the default streams, or for NULL. */
static inline uint64_t handle_identity(uint64_t value, size_t size) {
    return size == sizeof(uint32_t) ? (uint32_t)value | 1ULL << 62 : value;
}

struct value_type value_type_parse(struct span text);

/* Whether a function's or a type's row applies to a library of this version (100 * major + minor of its soname). */
bool row_applies(struct span row, unsigned version);

struct argument {
    uint64_t value;       /* the bits that were passed, zero-extended */
    const uint8_t *bytes; /* what was read through the pointer or copied; NULL if nothing was */
    size_t size;
};

/* Fills in one argument per parameter from a call's payload. Fails if the payload is too short. */
bool arguments_split(const struct signature *signature, const uint8_t *at, const uint8_t *end,
                     struct argument *arguments);

/* The reverse, in as few bytes as it can. Without `with_pointers` those are written as 0. */
uint8_t *arguments_join(const struct signature *signature, const struct argument *arguments, bool with_pointers,
                        uint8_t *at);
/* Adds the outputs, from what follows the result in a return's payload. */
void arguments_add_outputs(const struct signature *signature, const uint8_t *at, const uint8_t *end,
                           struct argument *arguments);
