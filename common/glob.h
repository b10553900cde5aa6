/* The shell's `*`, `?` and `[a-z]`, without libc's locale or heap. */
#pragma once

#include "common/span.h"

bool glob_matches(struct span pattern, struct span name);
bool globs_match(const char *patterns, char separator, struct span name);
