#include "tools/repro/c_text.h"

#include "tools/base/pattern.h"
#include "tools/libraries/module.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LINE_WIDTH = 110,
    SHORT_LIST = 72,
    LONGEST_IDENTIFIER = 48
};

static bool is_word(struct span name) {
    for (size_t i = 0; i < name.length; i++)
        if (!isalnum((uint8_t)name.text[i]) && name.text[i] != '_')
            return false;
    return true;
}

bool c_is_function(struct span name) {
    for (enum family family = FAMILY_NONE; family < FAMILY_COUNT; family++)
        if (module_of(family)->reproducible && span_matches(name, module_of(family)->reproducible))
            return is_word(name);
    return false;
}

bool c_is_constant(struct span name) {
    return is_word(name) && span_matches(name, "@(CU|cuda[A-Z]|@(MAJOR|MINOR)_VERSION|PATCH_LEVEL)*");
}

bool c_is_type(struct span type) {
    if (!type.length)
        return false;
    while (type.length) {
        struct span word = span_cut(&type, ' ');
        while (word.length) {
            struct span part = span_cut(&word, '*');
            if (!is_word(part) ||
                !span_matches(part,
                              "@(|const|struct|enum|union|?(un)signed|void|char|short|int|long|float|double|size_t|"
                              "?(u)int+([0-9])_t|dim3|@(gesvdj|syevj|[bc]sr+([a-z0-9]))Info?(Host)_t|"
                              "libraryPropertyType?(_t)|cu@(da|dnn|blas|fft|rand|solver|sparse|uint|[A-Z])*|CU*)"))
                return false;
        }
    }
    return true;
}

void c_add_identifier(struct text *text, struct span name) {
    bool has_small = false;
    for (size_t i = 0; i < name.length; i++)
        has_small |= islower((uint8_t)name.text[i]) != 0;
    if (!name.length || !isalpha((uint8_t)name.text[0]))
        text_add(text, "value");
    for (size_t i = 0; i < name.length && i < LONGEST_IDENTIFIER; i++) {
        uint8_t c = (uint8_t)name.text[i];
        text_add_char(text, !isalnum(c) ? '_' : has_small ? (char)c : (char)tolower(c));
    }
}

void c_add_comment_text(struct text *text, struct span words) {
    struct text escaped = {0};
    text_add_escaped(&escaped, words);
    for (const char *at = text_string(&escaped); *at; at++) {
        text_add_char(text, *at);
        /* Neither the end of the comment, the start of another, nor a trigraph. */
        if ((*at == '*' && at[1] == '/') || (*at == '/' && at[1] == '*') || (*at == '?' && at[1] == '?'))
            text_add_char(text, ' ');
    }
    text_free(&escaped);
}

/* A space after a comma is escaped too, since c_add_wrapped would break the line there. */
void c_add_string(struct text *text, struct span bytes) {
    text_add_char(text, '"');
    for (size_t i = 0; i < bytes.length; i++) {
        uint8_t c = (uint8_t)bytes.text[i];
        if (c < ' ' || c > '~' || (c == ' ' && i && bytes.text[i - 1] == ','))
            text_format(text, "\\%03o", c);
        else
            text_format(text, strchr("\"\\?", c) ? "\\%c" : "%c", c);
    }
    text_add_char(text, '"');
}

void c_add_integer(struct text *text, int64_t number) {
    if (number == INT64_MIN)
        text_add(text, "INT64_MIN");
    else
        text_add_signed(text, number);
}

void c_add_real(struct text *text, double number, bool is_float) {
    char digits[40];
    if (!isfinite(number)) {
        text_add(text, isnan(number) ? "(0.0 / 0.0)" : number > 0 ? "(1.0 / 0.0)" : "(-1.0 / 0.0)");
        return;
    }
    for (int precision = 6; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, number);
        if (is_float ? strtof(digits, NULL) == (float)number : strtod(digits, NULL) == number)
            break;
    }
    text_format(text, "%s%s%s", digits, strpbrk(digits, ".e") ? "" : ".0", is_float ? "f" : "");
}

/* Up to the next separator. A short list in braces stays whole. */
static size_t unbroken_length(struct span line, const char *separator) {
    size_t gap = strlen(separator);
    for (size_t i = 1; i + gap <= line.length; i++) {
        size_t room = line.length - i < SHORT_LIST ? line.length - i : SHORT_LIST;
        const char *close = line.text[i] == '{' ? memchr(line.text + i, '}', room) : NULL;
        if (close)
            i = (size_t)(close - line.text);
        else if (memcmp(line.text + i, separator, gap) == 0)
            return i + gap - 1;
    }
    return line.length;
}

void c_add_wrapped(struct text *text, struct span line, const char *separator, const char *continuation) {
    size_t column = 0;
    while (line.length) {
        size_t length = unbroken_length(line, separator);
        if (column > strlen(continuation) && column + length > LINE_WIDTH) {
            text_format(text, "\n%s", continuation);
            column = strlen(continuation);
            line = (struct span){line.text + 1, line.length - 1};
            length--;
        }
        text_add_span(text, (struct span){line.text, length});
        column += length;
        line = (struct span){line.text + length, line.length - length};
    }
    text_add_char(text, '\n');
}
