/* A function of one library, ready to be recorded: where its arguments lie, and how much to read through them. */
#pragma once

#include "common/signature.h"
#include "shim/arch/arch.h"

enum {
    MAX_FUNCTIONS = 16384,
    LONGEST_READ = 4096,
    VARIANT_CHOICES = 64
};

/* A GPU library, which stays the same one if it is unloaded and loaded again. */
struct library {
    unsigned id;
    enum family family;
    unsigned version; /* 100 * major + minor of the soname */
    const char *name, *path;
    const char *build_id;
    struct library *next;
};

struct element {
    uint16_t size;
    bool is_handle;
};

/* These two repeat what a call needs of the signature, so that it touches few cache lines. */
struct capture {
    uint64_t mask; /* of a value's bits */
    struct place place;
    uint8_t width;        /* the most bytes that its number has needed so far */
    uint8_t small_output; /* the size of an output that is one plain number, otherwise 0 */
    struct element element;
    const uint8_t *field_mask;     /* for a struct with gaps: 0xff at each byte of a field */
    const struct element *variant; /* by the selector's value */
};

struct function {
    const struct library *library;
    const struct signature *signature;
    int64_t not_ready; /* -1 if no status means that */
    int kernel_parameter, stream_parameter, config_parameter;
    unsigned id;
    unsigned observers;
    uint16_t stack_bytes, largest_event;
    uint8_t parameter_count;
    bool only_values, returns_status;
    bool resets_device;
    bool recorded;    /* or merely observed */
    uint64_t outputs; /* one bit for each parameter */
    uint64_t result_mask;
    struct capture captures[];
};

/* Also writes its row and types to the trace if it is recorded. NULL if the table is full. */
struct function *function_create(struct span row, const struct library *library, bool recorded);
const struct function *function_by_id(uint64_t id);

/* Whether the parameter is a handle, or an array of handles in this call. */
bool function_holds_handles(const struct function *function, int parameter, const struct argument *arguments);

static inline bool function_succeeded(const struct function *function, uint64_t result) {
    return !result || !function->returns_status;
}

static inline bool function_failed(const struct function *function, uint64_t result) {
    return !function_succeeded(function, result) && (int64_t)result != function->not_ready;
}

/* The offset of a field in a struct that a parameter points to, or -1. */
int function_field_offset(const struct function *function, int parameter, const char *field);

static inline uint64_t function_argument(const struct function *function, const struct frame *frame, int parameter) {
    uint64_t word;
    memcpy(&word, (const char *)frame + function->captures[parameter].place.offset, sizeof word);
    return word & function->captures[parameter].mask;
}
