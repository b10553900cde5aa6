/* Copies a call's arguments and outputs into an event's payload, which has room for the function's largest. */
#pragma once

#include "common/varint.h"
#include "shim/base/peek.h"
#include "shim/record/function.h"

/* Tells whether an address lies in a loaded object, and so is not device memory. */
extern bool (*arguments_in_loaded_object)(const void *address);

/* On the caller's stack. */
static inline bool arguments_is_near(const void *address, const struct frame *frame) {
    return (uintptr_t)address - (uintptr_t)frame < 256 << 10;
}

uint8_t *arguments_put_other(uint8_t *at, const struct function *function, const struct frame *frame, int index,
                             struct peek_cache *cache);
uint8_t *arguments_put_bytes(uint8_t *at, const struct function *function, const struct frame *frame, int index,
                             const void *from, struct peek_cache *cache);
uint8_t *arguments_put_wider(uint8_t *at, const uint8_t *width, uint64_t value);

/* Keeping one width for each parameter is quicker than measuring each number, and gives LZ4 even rows. */
static inline uint8_t *arguments_put_value(uint8_t *at, const uint8_t *usual_width, uint64_t value) {
    unsigned width = __atomic_load_n(usual_width, __ATOMIC_RELAXED);
    return UNLIKELY(value >> 7 * width) ? arguments_put_wider(at, usual_width, value) : varint_put_in(at, value, width);
}

static inline uint8_t *arguments_put_outputs(uint8_t *at, const struct function *function, const struct frame *frame,
                                             struct peek_cache *cache) {
    for (uint64_t left = function->outputs; left; left &= left - 1) {
        int index = __builtin_ctzll(left);
        size_t size = function->key_steps[index].small_output;
        const char *from = (const char *)function_argument(function, frame, index);
        /* The usual output is a variable of the caller's, among the stack words that were found readable. */
        uintptr_t above = (uintptr_t)from - ((uintptr_t)frame + FRAME_STACK_ARGUMENTS);
        uint8_t *bytes = varint_put_in(at, size + 1, 1);
        if (size && above <= FORWARDED_STACK_BYTES && above + size <= frame->stack_bytes) {
            memcpy(bytes, from, 4);
            memcpy(bytes + size - 4, from + size - 4, 4);
        } else if (!size || !peek(cache, bytes, from, size)) {
            at = arguments_put_bytes(at, function, frame, index, from, cache);
            continue;
        }
        at = bytes + size;
    }
    return at;
}
