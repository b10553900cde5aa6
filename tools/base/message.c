#include "tools/base/message.h"

#include "tools/base/progress.h"
#include "tools/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Allocates nothing, because it also reports that memory ran out. */
__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments) {
    char raw[2048], storage[4 * sizeof raw + 16];
    vsnprintf(raw, sizeof raw, format, arguments);
    struct text line = {storage, 0, sizeof storage};
    text_add_escaped(&line, span_of(raw));
    progress_clear();
    fflush(stdout);
    fprintf(stderr, "gputrace: %s\n", text_string(&line));
}

void warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    exit(EXIT_TROUBLE);
}
