#include "tools/render/terminal.h"

#include "tools/base/progress.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    MIN_WIDTH = 20
};

struct terminal terminal_open(FILE *file) {
    struct terminal terminal = {.file = file};
    const char *columns = getenv("COLUMNS"), *no_colour = getenv("NO_COLOR"), *kind = getenv("TERM");
    struct winsize size;
    bool is_terminal = isatty(fileno(file));
    terminal.colour = is_terminal && !(no_colour && *no_colour) && !(kind && strcmp(kind, "dumb") == 0);
    if (columns && span_number(span_of(columns)) > 0)
        terminal.width = (size_t)span_number(span_of(columns));
    else if (is_terminal && ioctl(fileno(file), TIOCGWINSZ, &size) == 0)
        terminal.width = size.ws_col;
    if (terminal.width && terminal.width < MIN_WIDTH)
        terminal.width = MIN_WIDTH;
    return terminal;
}

static size_t character_width(uint32_t c) {
    bool is_wide = (c >= 0x1100 && c < 0x1160) || (c >= 0x2e80 && c < 0xa4d0) || (c >= 0xac00 && c < 0xd7a4) ||
                   (c >= 0xf900 && c < 0xfb00) || (c >= 0xff00 && c < 0xff61) || (c >= 0x1f300 && c < 0x40000);
    return c >= 0x300 && c < 0x370 ? 0 : 1 + (size_t)is_wide;
}

static size_t measure(struct span text, size_t limit, size_t *width) {
    size_t at = 0;
    for (*width = 0; at < text.length;) {
        uint32_t character;
        size_t length = utf8_decode((struct span){text.text + at, text.length - at}, &character);
        if (*width + character_width(character) > limit)
            break;
        *width += character_width(character);
        at += length ? length : 1;
    }
    return at;
}

size_t display_width(struct span text) {
    size_t width;
    measure(text, SIZE_MAX, &width);
    return width;
}

size_t display_prefix(struct span text, size_t width) {
    return measure(text, width, &width);
}

void terminal_write(const struct terminal *terminal, enum style style, struct span text) {
    static const char *const codes[] = {"", "\033[1m", "\033[2m", "\033[1;31m", "\033[33m", "\033[32m"};
    bool styled = terminal->colour && style != STYLE_PLAIN;
    progress_clear();
    if (styled)
        fputs(codes[style], terminal->file);
    fwrite(text.text, 1, text.length, terminal->file);
    if (styled)
        fputs("\033[0m", terminal->file);
}

void terminal_blank(const struct terminal *terminal) {
    terminal_write(terminal, STYLE_PLAIN, span_of("\n"));
}

/* A command in backticks stays on one line. */
static bool can_break(struct span line, size_t at) {
    if (line.text[at] != ' ')
        return false;
    bool is_quoted = false;
    for (const char *tick = line.text; (tick = memchr(tick, '`', (size_t)(line.text + at - tick))); tick++)
        is_quoted = !is_quoted;
    return !is_quoted || !memchr(line.text + at, '`', line.length - at);
}

/* The last space that fits, preferably after a comma. A longer word stays whole, so that a path can be pasted. */
static size_t break_point(struct span line, size_t width) {
    size_t fits = display_prefix(line, width), start = 0, space = 0;
    while (start < line.length && line.text[start] == ' ')
        start++;
    if (fits == line.length)
        return fits;
    for (size_t at = fits; at > start; at--) {
        if (can_break(line, at) && line.text[at - 1] == ',' && at > fits / 2)
            return at;
        if (!space && can_break(line, at))
            space = at;
    }
    for (fits = fits > start ? fits : start; !space && fits < line.length && !can_break(line, fits);)
        fits++;
    return space ? space : fits;
}

void terminal_wrap(const struct terminal *terminal, enum style style, struct span line, size_t indent) {
    if (terminal->width && indent > terminal->width / 2)
        indent = terminal->width / 2;
    for (size_t margin = 0;; margin = indent) {
        size_t length = terminal->width ? break_point(line, terminal->width - margin) : line.length;
        if (margin)
            fprintf(terminal->file, "%*s", (int)margin, "");
        terminal_write(terminal, style, (struct span){line.text, length});
        fputc('\n', terminal->file);
        if (length + 1 >= line.length)
            return;
        line = (struct span){line.text + length + 1, line.length - length - 1};
    }
}

void terminal_line(const struct terminal *terminal, enum style style, const char *format, ...) {
    struct text raw = {0}, line = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&raw, format, arguments);
    va_end(arguments);
    text_add_escaped(&line, text_span(&raw));
    size_t indent = strspn(text_string(&line), " ");
    terminal_wrap(terminal, style, text_span(&line), indent);
    text_free(&raw);
    text_free(&line);
}

void terminal_heading(const struct terminal *terminal, const char *title) {
    terminal_blank(terminal);
    terminal_line(terminal, STYLE_BOLD, "%s", title);
}
