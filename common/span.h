/* A piece of a longer text, for parsing without copies or allocation. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct span {
    const char *text;
    size_t length;
};

static inline struct span span_of(const char *text) {
    return (struct span){text, strlen(text)};
}

static inline bool span_equals(struct span a, struct span b) {
    return a.length == b.length && (a.length == 0 || memcmp(a.text, b.text, a.length) == 0);
}

static inline bool span_is(struct span span, const char *text) {
    return span_equals(span, span_of(text));
}

static inline bool span_starts(struct span span, const char *prefix) {
    size_t length = strlen(prefix);
    return span.length >= length && memcmp(span.text, prefix, length) == 0;
}

/* Removes and returns what comes before the first separator, or everything if there is none. */
static inline struct span span_cut(struct span *rest, char separator) {
    const char *found = rest->length ? memchr(rest->text, separator, rest->length) : NULL;
    struct span piece = {rest->text, found ? (size_t)(found - rest->text) : rest->length};
    size_t taken = piece.length + (found != NULL);
    if (taken) {
        rest->text += taken;
        rest->length -= taken;
    }
    return piece;
}

/* The decimal number at the start, which may be negative; 0 if there is none. */
static inline int64_t span_number(struct span span) {
    bool negative = span.length && span.text[0] == '-';
    uint64_t value = 0;
    for (size_t i = negative; i < span.length && span.text[i] >= '0' && span.text[i] <= '9'; i++)
        value = value * 10 + (uint64_t)(span.text[i] - '0');
    return (int64_t)(negative ? 0 - value : value);
}
