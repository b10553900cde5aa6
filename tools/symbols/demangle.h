/* C++ names for people. The names may come from a trace, and the results still need escaping. */
#pragma once

#include "tools/base/text.h"

/* The demangled name, or a copy if it is not a mangled one or is beyond reason. The caller frees it. */
char *name_demangle(const char *name);

/* Call it before other threads demangle. The process that does the work needs a stack that grows, as only the main
 * thread's does. */
void demangler_start(void);

/*
 * Fits a demangled name into `width` columns, and the caller frees the result. It gives up as little as it can: the
 * return type and the parameters first, then template arguments from the innermost out, then the start.
 */
char *name_shorten(const char *name, size_t width);

/* Adds a name, without its middle if it is too long: a generated one has its kind first and its variant last. */
void name_add_ends(struct text *text, struct span name, size_t width);
