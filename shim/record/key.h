/*
 * Copies a call's arguments and hashes those that its kind keeps, in one pass. The copy has the encoding of an event's,
 * but each number takes all its nine bytes, which needs no arithmetic.
 */
#pragma once

#include "common/varint.h"
#include "shim/base/hash.h"
#include "shim/base/peek.h"
#include "shim/record/function.h"

struct keyed {
    uint8_t *end; /* NULL if the arguments cannot take the short path */
    uint64_t key;
};

struct key_target {
    const uint8_t *limit; /* for arrays on the short path, which takes no handles in them either. Otherwise NULL */
    struct peek_cache *cache;
};

/* For a step that is more than a number. `at` is where that number has just been written. */
struct keyed key_put_more(uint8_t *at, const struct function *function, const struct frame *frame,
                          const struct key_step *step, const struct key_target *target);

static ALWAYS_INLINE uint64_t key_word(const struct frame *frame, const struct key_step *step) {
    uint64_t word;
    memcpy(&word, (const char *)frame + step->offset, sizeof word);
    return word & step->mask;
}

/* Descriptors add nothing here: their content is the caller's to add. */
static ALWAYS_INLINE struct keyed key_put_arguments(uint8_t *at, const struct function *function,
                                                    const struct frame *frame, const struct key_target *target) {
    uint64_t sum = function->seed;
    for (const struct key_step *step = function->key_steps;; step++) {
        uint64_t word = key_word(frame, step);
        *at = 0;
        memcpy(at + 1, &word, sizeof word);
        at += VARINT_MAX;
        sum += word * step->factor;
        if (LIKELY(step->more == MORE_NOTHING))
            continue;
        if (LIKELY(step->more == MORE_END))
            return (struct keyed){at, sum};
        struct keyed more = key_put_more(at - VARINT_MAX, function, frame, step, target);
        at = more.end;
        sum += more.key;
        if (UNLIKELY(!at) || step->is_last)
            return (struct keyed){at, sum};
    }
}

/* What a descriptor adds to a key. */
static inline uint64_t key_of_descriptor(uint64_t content, unsigned parameter, size_t element) {
    return hash_mix(content, parameter + (uint64_t)element * MAX_PARAMETERS);
}
