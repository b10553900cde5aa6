/* A growing string. All zeros is an empty one. */
#pragma once

#include "common/span.h"

#include <stdarg.h>

struct text {
    char *bytes;
    size_t length, capacity;
};

void text_reserve(struct text *text, size_t more);
void text_free(struct text *text);

static inline void text_add_span(struct text *text, struct span span) {
    if (text->capacity - text->length <= span.length)
        text_reserve(text, span.length);
    if (span.length)
        memcpy(text->bytes + text->length, span.text, span.length);
    text->length += span.length;
}

static inline void text_add(struct text *text, const char *string) {
    text_add_span(text, span_of(string));
}

static inline void text_add_char(struct text *text, char c) {
    text_add_span(text, (struct span){&c, 1});
}

static inline struct span text_span(const struct text *text) {
    return text->bytes ? (struct span){text->bytes, text->length} : span_of("");
}

void text_add_unsigned(struct text *text, uint64_t number);
void text_add_signed(struct text *text, int64_t number);
void text_add_hex(struct text *text, uint64_t number); /* with 0x */
void text_format(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_format_list(struct text *text, const char *format, va_list arguments) __attribute__((format(printf, 2, 0)));

/* Adds untrusted text so that it is safe on a terminal: controls and invalid UTF-8 become \xNN. */
void text_add_escaped(struct text *text, struct span span);

/* Holds until the text next changes. */
const char *text_string(struct text *text);

/* Hands the string over to the caller, who frees it, and leaves the text empty. */
char *text_take(struct text *text);

/* The length of the UTF-8 character at the start of a span that is not empty, or 0 if it is invalid. */
size_t utf8_decode(struct span span, uint32_t *character);

/* Whether a character can move the cursor or reorder the text around it. */
bool character_is_control(uint32_t character);
