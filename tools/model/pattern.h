/* Matches the names of functions, parameters and constants. */
#pragma once

#include "common/span.h"

#include <fnmatch.h>

/* The pattern is one of fnmatch, with its extensions such as @(a|b). A name too long to be real matches nothing. */
static inline bool name_matches(struct span name, const char *pattern) {
    char text[128] = "";
    if (name.length >= sizeof text)
        return false;
    if (name.length)
        memcpy(text, name.text, name.length);
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}
