/* The typed values of a call's arguments. Whatever is missing or malformed is an unknown value, never an error. */
#pragma once

#include "tools/trace/call.h"

/* One element or a list of them. All zeros is unknown. It points into the call's payloads. */
struct value {
    enum value_kind kind;
    unsigned size;                   /* of an element */
    const struct type *type;         /* of a VALUE_NAMED, if the trace has it */
    const struct function *function; /* whose tables name the types of a struct's fields */
    const uint8_t *bytes;            /* NULL for a value that was passed as `bits` */
    uint64_t bits;
    size_t count;
    bool is_list;
    bool is_stated; /* it comes from a row, and so its addresses are those of another call */
};

struct arguments {
    const struct call *call;
    const struct signature *signature;
    bool are_known;                      /* not so for a resumed call whose arguments were left out */
    bool is_stated;                      /* they come from a row, which has no addresses */
    uint64_t unknown;                    /* a bit for each parameter of which that row says nothing at all */
    struct argument raw[MAX_PARAMETERS]; /* `value` is what was passed: for an array or an output, the pointer */
};

void arguments_decode(struct arguments *arguments, const struct call *call);

/* For a call of a coarse kind: makes each size the least that it had, or the most. */
void arguments_take_range(struct arguments *arguments, bool wants_most);

/* Whether `raw` has the call's own pointers and handles. */
static inline bool arguments_are_own(const struct arguments *arguments) {
    return arguments->are_known && !arguments->is_stated;
}

/* What was passed, pointed to or written. Unknown for NO_PARAMETER, and for memory that was not read. */
struct value argument_value(const struct arguments *arguments, int parameter);

/* `names` may list alternatives, as in "workSpace|workspace". */
int argument_find(const struct arguments *arguments, const char *names);
struct value argument_named(const struct arguments *arguments, const char *names);
int64_t argument_integer(const struct arguments *arguments, const char *names, int64_t absent);

/* Unknown unless the call returned a value. */
struct value call_result(const struct call *call);

/* The name of a status that this function can return, or NULL. */
const struct member *function_status(const struct function *function, int64_t status);

static inline bool value_is_known(struct value value) {
    return value.kind != VALUE_VOID &&
           !(value.is_stated && (value.kind == VALUE_POINTER || value.kind == VALUE_HANDLE));
}

static inline bool value_is_struct(struct value value) {
    return value.type && value.type->kind == TYPE_STRUCT;
}

struct value value_element(struct value list, size_t index);

/* A nested field is named by its path, as in "extent.width". */
struct value value_field(struct value structure, const char *name);
struct value value_member(struct value structure, const struct member *member);

/* Reads 1, 2, 4 or 8 untyped bytes as one element of this kind. Any other value is returned as it is. */
struct value value_retyped(struct value bytes, enum value_kind kind);

/* These read the first element. */
int64_t value_integer(struct value value, int64_t absent);
double value_real(struct value value);      /* NaN unless it is a float */
struct span value_name(struct value value); /* of an enum's constant; empty if it has none */

/* What the first element is known by among all handles: see handle_identity. 0 when it is unknown or NULL. */
uint64_t value_handle(struct value value);

/* Copies up to `capacity` elements, and returns how many there are. */
size_t value_integers(struct value list, int64_t *integers, size_t capacity);
