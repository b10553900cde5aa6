/* C++ names for people. The names may come from a trace, and the results still need escaping. */
#pragma once

#include <stddef.h>

/* The demangled name, or a copy if it is not a mangled one or is beyond reason. The caller frees it. */
char *name_demangle(const char *name);

/*
 * Fits a demangled name into `width` bytes, and the caller frees the result. It gives up as little as it can: the
 * return type and the parameters first, then template arguments from the innermost out, then the start.
 */
char *name_shorten(const char *name, size_t width);
