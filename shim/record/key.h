/*
 * Copies a call's arguments and hashes those that its kind keeps, in one pass. The copy has the encoding of an event's.
 * On the short path each number takes all its nine bytes, which needs no arithmetic.
 */
#pragma once

#include "common/varint.h"
#include "shim/base/hash.h"
#include "shim/record/arguments.h"

struct keyed {
    uint8_t *end; /* NULL if the arguments cannot take the short path */
    uint64_t key;
};

struct key_source {
    const struct function *function;
    const struct frame *frame;
    struct peek_cache *cache;
    const uint8_t *limit; /* for arrays on the short path, which takes no handles in them either. Otherwise NULL */
};

/* For a step that is more than a number. That number has just been written from `start` to `at`. */
struct keyed key_put_more(uint8_t *start, uint8_t *at, const struct key_step *step, const struct key_source *source);

/* Descriptors add nothing here: their content is the caller's to add. */
static ALWAYS_INLINE struct keyed key_put(uint8_t *at, struct key_source source, bool is_short) {
    const struct function *function = source.function;
    uint64_t sum = function->seed;
    for (const struct key_step *step = function->key_steps;; step++) {
        uint64_t word = key_word(source.frame, step);
        uint8_t *start = at;
        if (is_short) {
            *at = 0;
            memcpy(at + 1, &word, sizeof word);
            at += VARINT_MAX;
        } else {
            at = arguments_put_value(at, &step->width, word);
        }
        sum += word * step->factor;
        if (LIKELY(step->more == MORE_NOTHING))
            continue;
        if (LIKELY(step->more == MORE_END))
            return (struct keyed){at, sum};
        struct key_source copy = source;
        struct keyed more = key_put_more(start, at, step, &copy);
        at = more.end;
        sum += more.key;
        if (UNLIKELY(!at) || step->is_last)
            return (struct keyed){at, sum};
    }
}

/* As an event has them. */
struct keyed key_put_arguments(uint8_t *at, const struct function *function, const struct frame *frame,
                               struct peek_cache *cache);

/* What a descriptor adds to a key. */
static inline uint64_t key_of_descriptor(uint64_t content, unsigned parameter, size_t element) {
    return hash_mix(content, parameter + (uint64_t)element * MAX_PARAMETERS);
}
