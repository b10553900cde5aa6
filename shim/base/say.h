/* The shim's lines on standard error. */
#pragma once

/* Remembers which file standard error is. */
void say_start(void);

void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
