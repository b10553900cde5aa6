#include "shim/base/text.h"

#include "shim/base/pages.h"

static char nothing[1];

struct text text_open(size_t capacity) {
    char *bytes = pages_map(capacity);
    return bytes ? (struct text){bytes, 0, capacity} : (struct text){nothing, 0, 0};
}

void text_close(struct text *text) {
    if (text->capacity)
        pages_unmap(text->bytes, text->capacity);
    *text = (struct text){nothing, 0, 0};
}

struct text text_in(char *buffer, size_t size) {
    buffer[0] = '\0';
    return (struct text){buffer, 0, size};
}

void text_add(struct text *text, struct span more) {
    if (!text->capacity || !more.length)
        return;
    size_t room = text->capacity - 1 - text->length;
    size_t length = more.length < room ? more.length : room;
    memmove(text->bytes + text->length, more.text, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

void text_truncate(struct text *text, size_t length) {
    if (length < text->length) {
        text->length = length;
        text->bytes[length] = '\0';
    }
}

static void add_number(struct text *text, uint64_t value, unsigned base, size_t width) {
    char digits[24];
    size_t count = 0;
    for (; value || count < width || !count; value /= base)
        digits[sizeof digits - ++count] = "0123456789abcdef"[value % base];
    text_add(text, (struct span){digits + sizeof digits - count, count});
}

void text_add_hex(struct text *text, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        add_number(text, ((const uint8_t *)bytes)[i], 16, 2);
}

void text_vformat(struct text *text, const char *format, va_list arguments) {
    for (; *format; format++) {
        if (*format != '%') {
            text_add(text, (struct span){format, 1});
            continue;
        }
        size_t width = 0;
        while (*++format >= '0' && *format <= '9')
            width = (size_t)(*format - '0');
        bool wide = *format == 'l' || *format == 'z';
        format += wide;
        if (*format == '.') {
            size_t length = (size_t)va_arg(arguments, int);
            text_add(text, (struct span){va_arg(arguments, const char *), length});
            format += 2;
        } else if (*format == 's') {
            text_add(text, span_of(va_arg(arguments, const char *)));
        } else if (*format == 'c') {
            text_add(text, (struct span){&(char){(char)va_arg(arguments, int)}, 1});
        } else if (*format == 'd') {
            long value = wide ? va_arg(arguments, long) : va_arg(arguments, int);
            text_add(text, (struct span){"-", value < 0});
            add_number(text, value < 0 ? 0 - (uint64_t)value : (uint64_t)value, 10, width);
        } else {
            uint64_t value = wide ? va_arg(arguments, unsigned long) : va_arg(arguments, unsigned);
            add_number(text, value, *format == 'x' ? 16 : 10, width);
        }
    }
}

void text_format(struct text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vformat(text, format, arguments);
    va_end(arguments);
}

/* How many characters of the pattern the one character uses up; 0 if it does not match. */
static size_t match_one(struct span pattern, char character) {
    const char *close = *pattern.text == '[' ? memchr(pattern.text, ']', pattern.length) : NULL;
    if (!close)
        return *pattern.text == '?' || *pattern.text == character;
    bool negated = pattern.text[1] == '!', found = false;
    for (const char *at = pattern.text + 1 + negated; at < close; at++) {
        char first = *at;
        if (at + 2 < close && at[1] == '-')
            at += 2;
        found |= character >= first && character <= *at;
    }
    return found != negated ? (size_t)(close - pattern.text) + 1 : 0;
}

bool glob_matches(struct span pattern, struct span name) {
    size_t p = 0, n = 0, after_star = 0, star_took_until = 0;
    while (n < name.length) {
        size_t used = 0;
        if (p < pattern.length && pattern.text[p] == '*') {
            after_star = ++p;
            star_took_until = n;
            continue;
        }
        if (p < pattern.length)
            used = match_one((struct span){pattern.text + p, pattern.length - p}, name.text[n]);
        if (!used && !after_star)
            return false;
        p = used ? p + used : after_star;
        n = used ? n + 1 : ++star_took_until;
    }
    while (p < pattern.length && pattern.text[p] == '*')
        p++;
    return p == pattern.length;
}

bool globs_match(const char *patterns, char separator, struct span name) {
    for (struct span rest = span_of(patterns); rest.length;) {
        struct span pattern = span_cut(&rest, separator);
        while (span_starts(pattern, " "))
            span_cut(&pattern, ' ');
        if (glob_matches(pattern, name))
            return true;
    }
    return false;
}
