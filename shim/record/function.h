/* A function of one library, ready to be recorded: where its arguments lie, and how much to read through them. */
#pragma once

#include "common/signature.h"
#include "shim/arch/arch.h"

enum {
    MAX_FUNCTIONS = 16384,
    LONGEST_READ = 4096,
    MOST_LONG_READS = 5,
    VARIANT_CHOICES = 64,
    LARGEST_STEP = 16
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

struct capture {
    uint64_t mask; /* of a value's bits */
    struct place place;
    uint8_t small_output; /* the size of an output that is one plain number, otherwise 0 */
    struct element element;
    const uint8_t *field_mask;     /* for a struct with gaps: 0xff at each byte of a field */
    const struct element *variant; /* by the selector's value */
};

enum step_kind {
    STEP_NUMBER,
    STEP_BYTES, /* a small struct that lies whole in the frame */
    STEP_OTHER,
};

/* How one argument is copied. It repeats what that needs of the above, so that a call touches few cache lines. */
struct step {
    uint16_t offset;
    uint8_t kind : 2, unused_bits : 6;
    uint8_t width; /* the most bytes that its number has needed so far, or the struct's size */
};

struct function {
    const struct library *library;
    const struct signature *signature;
    struct capture *captures;
    int64_t not_ready; /* -1 if no status means that */
    int kernel_parameter, stream_parameter, config_parameter;
    bool resets_device;
    uint64_t shape_numbers, shape_handles, shape_arrays; /* a bit for each parameter that is part of its shape */

    /* What every call reads starts a cache line. */
    _Alignas(64) uint64_t traits;
    uint64_t outputs; /* one bit for each parameter */
    uint64_t result_mask;
    unsigned id;
    unsigned observers;
    uint16_t stack_bytes, largest_event, longest_read;
    uint8_t parameter_count;
    uint8_t counter; /* in each lane, plus 1, if its calls may be counted in place of being recorded */
    bool returns_status;
    bool recorded;      /* or merely observed */
    bool changes_state; /* of an object or of memory, so it is recorded in a pause too */
    bool shapes_objects : 1;
    bool is_plain_setter : 1;            /* all that follows its object in an event is part of the shape */
    uint8_t role, subject, subject_size; /* as in the signature */
    int8_t key;
    struct step steps[MAX_PARAMETERS];
};

/* Also writes its row and types to the trace if it is recorded. NULL if the table is full. */
struct function *function_create(struct span row, const struct library *library, bool recorded, bool is_observed);
const struct function *function_by_id(uint64_t id);

/* What the parameter is, or leads to, in this call. */
struct element function_element(const struct function *function, int parameter, const struct argument *arguments);

static inline bool function_succeeded(const struct function *function, uint64_t result) {
    return !result || !function->returns_status;
}

static inline bool function_failed(const struct function *function, uint64_t result) {
    return !function_succeeded(function, result) && (int64_t)result != function->not_ready;
}

/* The offset of a field in a struct that a parameter points to, or -1. */
int function_field_offset(const struct function *function, int parameter, const char *field);

static inline uint64_t function_argument(const struct function *function, const struct frame *frame, int parameter) {
    const struct step *step = &function->steps[parameter];
    uint64_t word;
    memcpy(&word, (const char *)frame + step->offset, sizeof word);
    return word & UINT64_MAX >> step->unused_bits;
}
