/* A function of one library, ready to be recorded: where its arguments lie, and how much to read through them. */
#pragma once

#include "common/signature.h"
#include "shim/arch/arch.h"
#include "shim/base/guest.h"

enum {
    MAX_FUNCTIONS = 16384,
    LONGEST_READ = 4096,
    MOST_LONG_READS = 5,
    VARIANT_CHOICES = 64,
    LARGEST_STEP = 16,
    LARGEST_SMALL_OUTPUTS = 128,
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
    bool is_handle, is_pointer;
};

struct capture {
    uint64_t mask; /* of a value's bits */
    struct place place;
    struct element element;
    const uint8_t *field_mask;     /* for a struct with gaps: 0xff at each byte of a field */
    const uint8_t *key_mask;       /* the same without its pointers, if it has any */
    const struct element *variant; /* by the selector's value */
};

enum key_more {
    MORE_NOTHING,
    MORE_END,    /* it is the last, and otherwise as above */
    MORE_STRUCT, /* a small one that lies whole in the frame */
    MORE_ARRAY,  /* of plain elements */
    MORE_OTHER,
    MORE_NO_ARGUMENT, /* the only step of a function without any */
};

/* How one argument is copied and hashed: see key.h. It repeats some of the above, so that a call touches few lines. */
struct key_step {
    uint64_t mask, factor; /* the factor is 0 for what is not kept */
    uint16_t offset;
    uint8_t more, parameter;
    uint8_t is_last, is_kept, is_host_only;
    uint8_t count_step;   /* plus 1, or 0 for the fixed `count` */
    uint8_t width;        /* the most bytes that its number has needed so far */
    uint8_t small_output; /* the size of an output that is one plain number, otherwise 0 */
    uint16_t count;
    struct element element; /* of size 0 if a selector chooses it */
};

/* What a function's calls do once they are no longer recorded in full. */
enum way {
    WAY_FULL,
    WAY_IDLE,   /* they raise a counter */
    WAY_SETTER, /* and also change an object */
    WAY_REPEAT, /* they are recorded by their kind */
};

struct function {
    const struct library *library;
    const struct signature *signature;
    struct capture *captures;
    int64_t not_ready; /* -1 if no status means that */
    int config_parameter, config_stream_offset;
    uint64_t sizes; /* a bit for each parameter, as parameter_is_size says */
    uint64_t result_mask;
    uint16_t longest_read;
    bool returns_status;
    bool changes_state;        /* of an object or of memory, so it is recorded in a pause too */
    bool has_vectors;          /* among its arguments */
    bool has_sizes;            /* its arguments are part of its kind */
    bool is_simple_setter;     /* of one object, with no other output and no descriptor as an argument */
    bool may_list_descriptors; /* in an array */

    /* All that the short path reads: one cache line, and the steps after it. */
    _Alignas(64) uint64_t traits;
    uint64_t seed;        /* of its keys */
    uint64_t descriptors; /* a bit for each parameter that is one, but for the subject */
    uint64_t outputs;     /* a bit for each parameter */
    unsigned id;
    unsigned observers, repeat_observers;
    uint16_t stack_bytes, largest_event;
    uint8_t latest_overhead;             /* of an entry among the latest calls, with the room for its outputs */
    uint8_t counter;                     /* in each lane, plus 1. A function with a counter has no kinds */
    uint8_t role, subject, subject_size; /* as in the signature */
    int8_t key, kernel_parameter, stream_parameter, from_parameter, to_parameter;
    uint8_t parameter_count, way;
    bool follows_objects, has_small_outputs;
    bool recorded;   /* or merely observed */
    bool is_of_cuda; /* itself, and not of a library on top of it */
    struct key_step key_steps[];
};

#define TRAITS_WITH_SITE                                                                                  \
    (TRAITS_DEVICE_WORK | TRAIT_WAIT | TRAIT_MEMORY | TRAIT_ENDS_GROUP | TRAIT_BENCHMARKS | TRAIT_PLANS | \
     TRAIT_COMPILES | TRAIT_LOADS_CODE | TRAIT_BEGINS_CAPTURE | TRAIT_STARTS_LIBRARY | TRAIT_MAKES_CONTEXT)

/* Bits of those that watch a function, and of those among them that must see its repeats too. */
struct watchers {
    unsigned all, of_repeats;
};

/* Also writes its row and types to the trace if it is recorded. NULL if the table is full. */
struct function *function_create(struct span row, const struct library *library, bool recorded,
                                 struct watchers watchers);
const struct function *function_by_id(uint64_t id);

/* In function_way.c. `fixed_bytes` is the most that its arguments take, without long arrays. */
void function_choose_way(struct function *function, unsigned fixed_bytes);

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

static ALWAYS_INLINE uint64_t key_word(const struct frame *frame, const struct key_step *step) {
    uint64_t word;
    memcpy(&word, (const char *)frame + step->offset, sizeof word);
    return word & step->mask;
}

static inline uint64_t function_argument(const struct function *function, const struct frame *frame, int parameter) {
    return key_word(frame, &function->key_steps[parameter]);
}
