/* The names of kernels, for people. None is escaped. */
#pragma once

#include "tools/analysis/kernels.h"

/* Demangled, and shortened to `width` bytes unless that is 0. The caller frees it. */
char *kernel_display_name(const struct kernel *kernel, size_t width);

/* The kernels of one table, whose short names must differ wherever their whole names do. All zeros is empty. */
struct kernel_names {
    VECTOR(struct kernel_name *) all;
    struct map by_symbol;
};

void kernel_names_add(struct kernel_names *names, const struct kernel *kernel);

/* After the last is added. */
void kernel_names_shorten(struct kernel_names *names, size_t width);

/* NULL if the kernel was not added. */
const char *kernel_names_get(const struct kernel_names *names, const struct kernel *kernel);
void kernel_names_free(struct kernel_names *names);
