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
