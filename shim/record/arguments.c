#include "shim/record/arguments.h"

enum {
    NOT_READ = 0
};

bool (*arguments_in_loaded_object)(const void *address);

RARELY_CALLED uint8_t *arguments_put_wider(uint8_t *at, const uint8_t *width, uint64_t value) {
    uint8_t *end = varint_put(at, value);
    if (end - at < VARINT_MAX)
        __atomic_store_n((uint8_t *)width, (uint8_t)(end - at), __ATOMIC_RELAXED);
    return end;
}

static unsigned element_size(const struct function *function, const struct frame *frame, int index) {
    const struct capture *capture = &function->captures[index];
    if (!capture->variant)
        return capture->element.size;
    uint64_t selector = function_argument(function, frame, function->signature->parameters[index].selector);
    return selector < VARIANT_CHOICES ? capture->variant[selector].size : 0;
}

static uint64_t element_count(const struct function *function, const struct frame *frame, int index,
                              struct peek_cache *cache) {
    const struct parameter *parameter = &function->signature->parameters[index];
    if (parameter->count_kind != COUNT_PARAMETER)
        return (uint64_t)parameter->count;
    uint64_t count = function_argument(function, frame, parameter->count), written = 0;
    if (count > function->captures[parameter->count].mask / 2)
        return 0; /* negative */
    if (parameter->written == NO_PARAMETER)
        return count;
    const void *place = (const void *)function_argument(function, frame, parameter->written);
    bool known = peek(cache, &written, place, function->captures[parameter->written].element.size);
    /* A count that makes no sense was never written, and then neither was the array. */
    return !known ? count : written <= INT16_MAX ? (written < count ? written : count) : 0;
}

static uint8_t *put_string(uint8_t *at, const char *from, struct peek_cache *cache) {
    uint8_t *text = at + VARINT_MAX;
    long length = peek_string(cache, (char *)text, from, LONGEST_READ);
    at = varint_put(at, (uint64_t)(length + 1));
    return length < 0 ? at : (uint8_t *)memmove(at, text, (size_t)length) + length;
}

uint8_t *arguments_put_bytes(uint8_t *at, const struct function *function, const struct frame *frame, int index,
                             const void *from, struct peek_cache *cache) {
    if (function->signature->parameters[index].count_kind == COUNT_TERMINATED)
        return put_string(at, from, cache);
    size_t each = element_size(function, frame, index);
    if (!from || !each)
        return varint_put(at, NOT_READ);
    uint64_t count = element_count(function, frame, index, cache);
    size_t most = function->longest_read,
           size = count <= most && count * each <= most ? count * each : most / each * each;
    uint8_t *bytes = varint_put(at, size + 1);
    if (!peek(cache, bytes, from, size))
        return varint_put(at, NOT_READ);
    const uint8_t *mask = function->captures[index].field_mask;
    for (size_t start = 0; mask && start < size; start += each)
        for (size_t i = 0; i < each; i++)
            bytes[start + i] &= mask[i];
    return bytes + size;
}

static bool is_plainly_on_host(const void *address, const struct frame *frame) {
    return arguments_is_near(address, frame) || arguments_in_loaded_object(address);
}

uint8_t *arguments_put_other(uint8_t *at, const struct function *function, const struct frame *frame, int index,
                             struct peek_cache *cache) {
    enum access access = function->signature->parameters[index].access;
    uint64_t value = function_argument(function, frame, index);
    const void *from = (const void *)value;
    if (access == ACCESS_COPY) {
        struct place place = function->captures[index].place;
        from = place.scattered ? NULL : place.indirect ? from : (const char *)frame + place.offset;
    } else {
        at = arguments_put_value(at, &function->key_steps[index].width, value);
    }
    if (access == ACCESS_HOST_IN && !is_plainly_on_host(from, frame))
        from = NULL;
    return arguments_put_bytes(at, function, frame, index, from, cache);
}
