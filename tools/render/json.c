#include "tools/render/json.h"

#include "tools/base/progress.h"

#include <math.h>
#include <stdlib.h>

static void add_quoted(struct text *text, struct span value) {
    size_t start = 0;
    text_add_char(text, '"');
    for (size_t at = 0; at < value.length;) {
        char byte = value.text[at];
        if (byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\' && byte != '<') {
            at++;
            continue;
        }
        uint32_t character;
        size_t length = utf8_decode((struct span){value.text + at, value.length - at}, &character);
        if (length > 1 && !character_is_control(character)) {
            at += length;
            continue;
        }
        text_add_span(text, (struct span){value.text + start, at - start});
        if (byte == '"' || byte == '\\')
            text_format(text, "\\%c", byte);
        else
            text_format(text, "\\u%04x", length ? character : 0xfffd);
        start = at += length ? length : 1;
    }
    if (start < value.length)
        text_add_span(text, (struct span){value.text + start, value.length - start});
    text_add_char(text, '"');
}

static inline void separate(struct json *json) {
    if (json->after_value)
        text_add_span(&json->text, (struct span){", ", json->plain ? 2 : 1});
    json->after_value = false;
}

void json_key(struct json *json, struct span key) {
    separate(json);
    if (json->plain)
        text_add_escaped(&json->text, key);
    else
        add_quoted(&json->text, key);
    text_add_char(&json->text, json->plain ? '=' : ':');
}

void json_own_key(struct json *json, const char *key) {
    if (json->plain) {
        json_key(json, span_of(key));
        return;
    }
    if (json->after_value)
        text_add_char(&json->text, ',');
    text_add_char(&json->text, '"');
    text_add(&json->text, key);
    text_add(&json->text, "\":");
    json->after_value = false;
}

void json_begin_value(struct json *json, const char *key) {
    if (key)
        json_key(json, span_of(key));
    separate(json);
    json->after_value = true;
}

void json_open(struct json *json, const char *key, char bracket) {
    json_begin_value(json, key);
    text_add_char(&json->text, bracket);
    json->after_value = false;
}

void json_close(struct json *json, char bracket) {
    text_add_char(&json->text, bracket);
    json->after_value = true;
}

void json_null(struct json *json, const char *key) {
    json_begin_value(json, key);
    text_add(&json->text, json->plain ? "unknown" : "null");
}

void json_bool(struct json *json, const char *key, bool value) {
    json_begin_value(json, key);
    text_add(&json->text, value ? "true" : "false");
}

void json_integer(struct json *json, const char *key, int64_t value) {
    json_begin_value(json, key);
    text_add_signed(&json->text, value);
}

void json_unsigned(struct json *json, const char *key, uint64_t value) {
    json_begin_value(json, key);
    text_add_unsigned(&json->text, value);
}

void json_optional(struct json *json, const char *key, int64_t value) {
    if (value < 0)
        json_null(json, key);
    else
        json_integer(json, key, value);
}

void json_real(struct json *json, const char *key, double value) {
    if (!isfinite(value) && !json->plain) {
        json_null(json, key);
        return;
    }
    /* The fewest digits that read back as the same number. */
    char digits[32];
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    json_begin_value(json, key);
    text_add(&json->text, digits);
}

void json_pointer(struct json *json, const char *key, uint64_t value) {
    json_begin_value(json, key);
    if (json->plain && !value) {
        text_add(&json->text, "NULL");
        return;
    }
    text_add(&json->text, json->plain ? "" : "\"");
    text_add_hex(&json->text, value);
    text_add(&json->text, json->plain ? "" : "\"");
}

void json_span(struct json *json, const char *key, struct span value) {
    json_begin_value(json, key);
    if (!json->plain) {
        add_quoted(&json->text, value);
        return;
    }
    text_add_char(&json->text, '"');
    text_add_escaped(&json->text, value);
    text_add_char(&json->text, '"');
}

void json_string(struct json *json, const char *key, const char *value) {
    if (value)
        json_span(json, key, span_of(value));
    else
        json_null(json, key);
}

void json_symbol(struct json *json, const char *key, struct span value) {
    json_begin_value(json, key);
    if (json->plain)
        text_add_escaped(&json->text, value);
    else
        add_quoted(&json->text, value);
}

void json_print_line(struct json *json, FILE *file) {
    progress_clear();
    text_add_char(&json->text, '\n');
    fwrite(json->text.bytes, 1, json->text.length, file);
    json->text.length = 0;
    json->after_value = false;
}

void json_free(struct json *json) {
    text_free(&json->text);
}
