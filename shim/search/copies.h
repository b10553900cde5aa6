/* Looks for a missing library where people put such things, within a time limit. */
#pragma once

#include "shim/search/folders.h"

/* Remembers, in a list separated by colons, what the path of a loaded object suggests. */
void copies_add_hint(struct text *hints, const char *path, bool is_gpu_library);

/* Adds a `copy` field for each file of that library, in whatever version. With a symbol, only for those that have it.
 */
void copies_describe(const char *wanted, struct span symbol, const struct folders *searched, const char *hints,
                     struct note *note);
