/* Matches the names of functions, parameters, constants and files. */
#pragma once

#include "common/span.h"

/* `patterns` are extended globs of fnmatch, separated by |. A name too long to be real matches nothing. */
bool span_matches(struct span name, const char *patterns);

static inline bool name_matches(const char *name, const char *patterns) {
    return span_matches(span_of(name), patterns);
}
