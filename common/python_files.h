#pragma once

#include <stdbool.h>
#include <string.h>

/* What torch.compile and torch.fx write. */
static inline bool python_file_is_generated(const char *file) {
    return strstr(file, "/torchinductor_") || strncmp(file, "<eval_with_key>", 15) == 0;
}

/* Whether a Python file is a package's, the standard library's or a compiler's, and so not the user's to change. */
static inline bool python_file_is_installed(const char *file) {
    const char *version = strstr(file, "/lib/python3.");
    if (!version)
        version = strstr(file, "/lib64/python3.");
    return strstr(file, "site-packages/") || strstr(file, "dist-packages/") || version ||
           strncmp(file, "<frozen ", 8) == 0 || python_file_is_generated(file);
}
