#include "tools/base/text.h"

#include "tools/base/alloc.h"

#include <stdio.h>

static const char hex_digits[] = "0123456789abcdef";

void text_reserve(struct text *text, size_t more) {
    if (text->capacity - text->length > more)
        return;
    text->capacity = 2 * (text->length + more) + 32;
    text->bytes = reallocate(text->bytes, text->capacity);
}

void text_free(struct text *text) {
    free(text->bytes);
    *text = (struct text){0};
}

void text_add_unsigned(struct text *text, uint64_t number) {
    char digits[20], *end = digits + sizeof digits, *at = end;
    do
        *--at = (char)('0' + number % 10);
    while (number /= 10);
    text_add_span(text, (struct span){at, (size_t)(end - at)});
}

void text_add_signed(struct text *text, int64_t number) {
    if (number < 0)
        text_add_char(text, '-');
    text_add_unsigned(text, number < 0 ? 0 - (uint64_t)number : (uint64_t)number);
}

void text_add_hex(struct text *text, uint64_t number) {
    char digits[16], *end = digits + sizeof digits, *at = end;
    do
        *--at = hex_digits[number & 15];
    while (number >>= 4);
    text_add(text, "0x");
    text_add_span(text, (struct span){at, (size_t)(end - at)});
}

void text_format_list(struct text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    text_reserve(text, 64);
    size_t room = text->capacity - text->length;
    int length = vsnprintf(text->bytes + text->length, room, format, arguments);
    if (length > 0 && (size_t)length >= room) {
        text_reserve(text, (size_t)length);
        vsnprintf(text->bytes + text->length, (size_t)length + 1, format, again);
    }
    va_end(again);
    text->length += length > 0 ? (size_t)length : 0;
}

void text_format(struct text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_format_list(text, format, arguments);
    va_end(arguments);
}

const char *text_string(struct text *text) {
    text_reserve(text, 0);
    text->bytes[text->length] = '\0';
    return text->bytes;
}

char *text_take(struct text *text) {
    text_string(text);
    char *string = reallocate(text->bytes, text->length + 1);
    *text = (struct text){0};
    return string;
}

size_t utf8_decode(struct span span, uint32_t *character) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)span.text;
    uint32_t value = *character = bytes[0];
    if (value < 0x80)
        return 1;
    size_t length = value >= 0xf0 ? 4 : value >= 0xe0 ? 3 : 2;
    if (value < 0xc0 || value >= 0xf8 || length > span.length)
        return 0;
    value &= 0xffU >> (length + 1);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000))
        return 0;
    *character = value;
    return length;
}

bool character_is_control(uint32_t character) {
    return character < 0x20 || (character >= 0x7f && character < 0xa0) ||
           (character >= 0x2028 && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
}

void text_add_escaped(struct text *text, struct span span) {
    size_t start = 0;
    for (size_t at = 0; at < span.length;) {
        if (span.text[at] >= ' ' && span.text[at] <= '~') {
            at++;
            continue;
        }
        uint32_t character;
        size_t length = utf8_decode((struct span){span.text + at, span.length - at}, &character);
        if (length && !character_is_control(character)) {
            at += length;
            continue;
        }
        uint8_t byte = (uint8_t)span.text[at];
        text_add_span(text, (struct span){span.text + start, at - start});
        text_add_span(text, (struct span){(char[]){'\\', 'x', hex_digits[byte >> 4], hex_digits[byte & 15]}, 4});
        start = ++at;
    }
    if (start < span.length)
        text_add_span(text, (struct span){span.text + start, span.length - start});
}
