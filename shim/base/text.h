/* Formatting that is safe in a signal handler and needs little stack. Text that does not fit is cut off. */
#pragma once

#include "common/glob.h"

#include <stdarg.h>

struct text {
    char *bytes; /* always terminated */
    size_t length;
    size_t capacity;
};

/* In pages of its own. If there are none, the text stays empty. */
struct text text_open(size_t capacity);
void text_close(struct text *text);

struct text text_in(char *buffer, size_t size);

void text_add(struct text *text, struct span more);
void text_truncate(struct text *text, size_t length);

/* Knows %s, %.*s, %c, and %d, %u and %x with a zero-padded width and `l` or `z`. */
void text_format(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_vformat(struct text *text, const char *format, va_list arguments);
void text_add_hex(struct text *text, const void *bytes, size_t size);

#define SPAN_ARGUMENTS(span) (int)(span).length, (span).text
