/* The reader's own lines on standard error. The text is escaped, so it may hold parts of a trace. */
#pragma once

enum {
    EXIT_TROUBLE = 2 /* bad usage or an unreadable trace */
};

void warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Exits with EXIT_TROUBLE. Code that decodes a trace never calls this: it notes the damage and goes on. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
