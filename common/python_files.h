#pragma once

#include <stdbool.h>
#include <string.h>

/* Whether a Python file is part of a package or of the standard library, and so not the user's to change. */
static inline bool python_file_is_installed(const char *file) {
    const char *version = strstr(file, "/lib/python3.");
    if (!version)
        version = strstr(file, "/lib64/python3.");
    return strstr(file, "site-packages/") || strstr(file, "dist-packages/") || version ||
           strncmp(file, "<frozen ", 8) == 0;
}
