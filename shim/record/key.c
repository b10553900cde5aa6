#include "shim/record/key.h"

#include "shim/base/hash.h"

enum {
    LONGEST_QUICK_ARRAY = 126 /* whose size takes one byte */
};

/* Small numbers would cancel against small values, and two arrays could then trade places unseen. */
static ALWAYS_INLINE uint64_t seed_of(size_t size, unsigned parameter) {
    return (size << 8 | parameter) * 0xd1342543de82ef95;
}

/* It overwrites the eight bytes after them. */
static ALWAYS_INLINE uint64_t hash_words(uint8_t *bytes, size_t size, unsigned parameter) {
    uint64_t hash = seed_of(size, parameter), word;
    memset(bytes + size, 0, sizeof word);
    for (size_t at = 0; at < size; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        hash = hash_mix(hash, word);
    }
    return hash;
}

static ALWAYS_INLINE bool is_address(const uint8_t *bytes, size_t size, struct element element) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return element.is_pointer || (element.size == 1 && size == sizeof word && word_may_be_address(word));
}

static struct element element_in(const struct function *function, const struct frame *frame, int parameter) {
    const struct capture *capture = &function->captures[parameter];
    if (!capture->variant)
        return capture->element;
    uint64_t selector = key_word(frame, &function->key_steps[function->signature->parameters[parameter].selector]);
    return selector < VARIANT_CHOICES ? capture->variant[selector] : (struct element){0};
}

__attribute__((noinline)) static struct keyed put_other(uint8_t *at, const struct function *function,
                                                        const struct frame *frame, const struct key_step *step,
                                                        struct peek_cache *cache) {
    uint8_t *end = arguments_put_other(at, function, frame, step->parameter, cache);
    const uint8_t *bytes = at, *mask = function->captures[step->parameter].key_mask;
    uint64_t size_plus_one;
    if (function->signature->parameters[step->parameter].access != ACCESS_COPY)
        bytes = varint_get(bytes, &size_plus_one);
    bytes = varint_get(bytes, &size_plus_one);
    size_t size = (size_t)(end - bytes);
    struct element element = element_in(function, frame, step->parameter);
    if (!step->is_kept || !size_plus_one || element.is_handle || is_address(bytes, size, element))
        return (struct keyed){end, 0};
    if (!mask || !element.size)
        return (struct keyed){end, hash_words(end - size, size, step->parameter)};
    uint64_t hash = seed_of(size, step->parameter), word, kept;
    for (size_t i = 0; i + sizeof word <= size; i += sizeof word) {
        memcpy(&word, bytes + i, sizeof word);
        memcpy(&kept, mask + i % element.size, sizeof kept);
        hash = hash_mix(hash, word & kept);
    }
    return (struct keyed){end, hash};
}

__attribute__((noinline)) static struct keyed put_array(uint8_t *start, uint8_t *at, const struct key_step *step,
                                                        const struct key_source *source) {
    const struct function *function = source->function;
    const struct frame *frame = source->frame;
    const void *from = (const void *)key_word(frame, step);
    struct element element = step->element.size ? step->element : element_in(function, frame, step->parameter);
    uint64_t count = step->count_step ? key_word(frame, &function->key_steps[step->count_step - 1]) : step->count;
    uint64_t size = count * element.size;
    if (UNLIKELY(element.is_handle || count > LONGEST_READ || size - 1 >= LONGEST_QUICK_ARRAY ||
                 (step->is_host_only && !arguments_is_near(from, frame)))) {
        bool fits = !source->limit || (!element.is_handle && count <= LONGEST_READ && start + size <= source->limit);
        return fits ? put_other(start, function, frame, step, source->cache) : (struct keyed){0};
    }
    uint8_t *bytes = at + 1;
    if (UNLIKELY(source->limit && bytes + size > source->limit))
        return (struct keyed){0};
    *at = (uint8_t)(2 * size + 3);
    if (UNLIKELY(!peek_is_readable(source->cache, from, size) || !arch_copy(bytes, from, size)))
        return (struct keyed){varint_put(at, 0), 0};
    bool is_kept = step->is_kept && !is_address(bytes, size, element);
    return (struct keyed){bytes + size, is_kept ? hash_words(bytes, size, step->parameter) : 0};
}

static ALWAYS_INLINE struct keyed put_struct(uint8_t *at, const struct key_step *step, const struct frame *frame) {
    size_t size = step->element.size;
    const char *from = (const char *)frame + step->offset;
    uint64_t words[2] = {key_word(frame, step)};
    if (size > sizeof *words) {
        memcpy(&words[1], from + size - sizeof *words, sizeof *words);
        memcpy(at + 1 + size - sizeof *words, &words[1], sizeof *words);
    }
    *at = (uint8_t)(2 * size + 3);
    memcpy(at + 1, words, sizeof *words);
    return (struct keyed){at + 1 + size, hash_mix(hash_mix(seed_of(size, step->parameter), words[0]), words[1])};
}

struct keyed key_put_more(uint8_t *start, uint8_t *at, const struct key_step *step, const struct key_source *source) {
    if (step->more == MORE_ARRAY)
        return put_array(start, at, step, source);
    if (step->more == MORE_STRUCT)
        return put_struct(start, step, source->frame);
    if (step->more == MORE_OTHER)
        return put_other(start, source->function, source->frame, step, source->cache);
    return (struct keyed){start, 0};
}

struct keyed key_put_arguments(uint8_t *at, const struct function *function, const struct frame *frame,
                               struct peek_cache *cache) {
    return key_put(at, (struct key_source){function, frame, cache, NULL}, false);
}
