/*
 * Writes JSON, which is valid whatever bytes it is given, and has every < escaped so that it can be embedded in HTML.
 * Each function takes the member's key, or NULL in an array. With `plain`, the same calls write key=value for people.
 */
#pragma once

#include "tools/base/text.h"

#include <stdio.h>

struct json {
    struct text text;
    bool plain;
    bool after_value;
};

void json_open(struct json *json, const char *key, char bracket); /* '{' or '[' */
void json_close(struct json *json, char bracket);

/* For a key that comes from a trace. The value follows with a NULL key. */
void json_key(struct json *json, struct span key);

/* For a key that needs no escaping. */
void json_own_key(struct json *json, const char *key);

void json_null(struct json *json, const char *key);
void json_bool(struct json *json, const char *key, bool value);
void json_integer(struct json *json, const char *key, int64_t value);
void json_unsigned(struct json *json, const char *key, uint64_t value);
void json_optional(struct json *json, const char *key, int64_t value); /* null if negative */
void json_real(struct json *json, const char *key, double value);      /* null for NaN and infinities */
void json_pointer(struct json *json, const char *key, uint64_t value);
void json_string(struct json *json, const char *key, const char *value); /* null for NULL */
void json_span(struct json *json, const char *key, struct span value);
void json_symbol(struct json *json, const char *key, struct span value); /* a string that has no quotes when plain */

/* Starts a value that the caller then adds to `text`. */
void json_begin_value(struct json *json, const char *key);

/* Writes the text as one line, and starts anew. */
void json_print_line(struct json *json, FILE *file);
void json_free(struct json *json);
