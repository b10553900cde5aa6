#pragma once

#include <stdbool.h>
#include <string.h>

/* Wherever its cache lies, Inductor names a file by its hash, in a folder for the hash's start: ab/cab….py. */
static inline bool python_file_is_cached_code(const char *file) {
    enum {
        HASH_LENGTH = 52
    };
    const char *name = strrchr(file, '/');
    return name && name - file >= 2 && name[1] == 'c' && strncmp(name - 2, name + 2, 2) == 0 &&
           strspn(name + 1, "abcdefghijklmnopqrstuvwxyz234567") == HASH_LENGTH && name[1 + HASH_LENGTH] == '.';
}

/* What torch.compile, torch.fx and TensorFlow's AutoGraph write. */
static inline bool python_file_is_generated(const char *file) {
    return strstr(file, "/torchinductor_") || strstr(file, "/__autograph_generated_file") ||
           strncmp(file, "<eval_with_key>", 15) == 0 || python_file_is_cached_code(file);
}

/* Whether a Python file is a package's, the standard library's or a compiler's, and so not the user's to change. */
static inline bool python_file_is_installed(const char *file) {
    const char *version = strstr(file, "/lib/python3.");
    if (!version)
        version = strstr(file, "/lib64/python3.");
    return strstr(file, "site-packages/") || strstr(file, "dist-packages/") || version ||
           strncmp(file, "<frozen ", 8) == 0 || python_file_is_generated(file);
}
