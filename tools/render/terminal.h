/* Lines for people, on a terminal or in a file. */
#pragma once

#include "tools/base/text.h"

#include <stdio.h>

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_ERROR,
    STYLE_WARNING,
    STYLE_GOOD,
};

struct terminal {
    FILE *file;
    size_t width; /* 0 for no limit */
    bool colour;
};

/* Colour only on a terminal, and not with NO_COLOR. The width is COLUMNS, or else the terminal's. */
struct terminal terminal_open(FILE *file);

/* For a line with a command that is to be pasted. */
static inline struct terminal terminal_unwrapped(const struct terminal *terminal) {
    return (struct terminal){terminal->file, 0, terminal->colour};
}

/* Prints one line, escaped, so its arguments may come from a trace. A long one wraps at spaces, under its indent. */
void terminal_line(const struct terminal *terminal, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void terminal_blank(const struct terminal *terminal);

/* A blank line and a bold one. */
void terminal_heading(const struct terminal *terminal, const char *title);

/* Prints text that is already escaped, and ends the line. Continuation lines get `indent` spaces. */
void terminal_wrap(const struct terminal *terminal, enum style style, struct span line, size_t indent);

/* Prints text that is already escaped, as it is. */
void terminal_write(const struct terminal *terminal, enum style style, struct span text);

/* The columns that escaped text takes. */
size_t display_width(struct span text);

/* How many of its bytes fit in `width` columns. */
size_t display_prefix(struct span text, size_t width);
