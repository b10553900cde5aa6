/* Copies a call's arguments and outputs into an event's payload, which has room for the function's largest. */
#pragma once

#include "common/varint.h"
#include "shim/base/peek.h"
#include "shim/record/function.h"

/* Tells whether an address lies in a loaded object, and so is not device memory. */
extern bool (*arguments_in_loaded_object)(const void *address);

uint8_t *arguments_put_any(uint8_t *at, const struct function *function, const struct frame *frame,
                           struct peek_cache *cache);
uint8_t *arguments_put_outputs(uint8_t *at, const struct function *function, const struct frame *frame,
                               struct peek_cache *cache);

static inline uint8_t *arguments_put(uint8_t *at, const struct function *function, const struct frame *frame,
                                     struct peek_cache *cache) {
    if (!function->only_values)
        return arguments_put_any(at, function, frame, cache);
    for (int i = 0, count = function->signature->parameter_count; i < count; i++)
        at = varint_put(at, function_argument(function, frame, i));
    return at;
}
