/* Writes parts of a trace as C. The user will run the result, so nothing from a trace may become code of its own. */
#pragma once

#include "tools/base/text.h"

/* Whether these are made only of names that belong to C or to NVIDIA's headers. */
bool c_is_function(struct span name);
bool c_is_constant(struct span name);
bool c_is_type(struct span type);

/* Any text, made into an identifier. Capitals are lowered if there is nothing else. */
void c_add_identifier(struct text *text, struct span name);

/* Any text, made safe inside a block comment. */
void c_add_comment_text(struct text *text, struct span words);

void c_add_string(struct text *text, struct span bytes);
void c_add_integer(struct text *text, int64_t number);

/* The fewest digits that give the same float or double back. */
void c_add_real(struct text *text, double number, bool is_float);

/* Adds a line, broken at `separator` (", " or " ") where it is too long. Further lines start with `continuation`. */
void c_add_wrapped(struct text *text, struct span line, const char *separator, const char *continuation);
