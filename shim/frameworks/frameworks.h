/*
 * Looks inside the frameworks that a program loads. Their interfaces are private, so a hook checks itself before it is
 * trusted, and changes nothing of the framework's.
 */
#pragma once

#include <stdbool.h>

/* Does nothing under GPUTRACE_FRAMEWORKS=0. */
void frameworks_start(void);
void frameworks_after_fork(void);

/* For dlsym. */
bool frameworks_want_symbol(const char *name);
void *frameworks_wrap_symbol(const char *name, void *real);
