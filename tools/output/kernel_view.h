/* Kernels, and single launches of them. */
#pragma once

#include "tools/model/slowest.h"
#include "tools/output/json.h"
#include "tools/output/terminal.h"

/* Demangled, and shortened to `width` bytes unless that is 0. Not escaped. The caller frees it. */
char *kernel_display_name(const struct kernel *kernel, size_t width);

/* The objects of `gputrace kernels --json`, without and with --slowest. */
void kernel_write(struct json *json, const char *key, const struct kernels *kernels, const struct kernel *kernel);
void timed_launch_write(struct json *json, const char *key, const struct timed_launch *launch);

/* All that was timed, by kind. */
void timed_work_write(struct json *json, const char *key, const struct kernels *kernels);

enum kernel_detail {
    KERNELS_BRIEF, /* only the main columns */
    KERNELS_TABLE,
    KERNELS_FULL, /* a paragraph each, with nothing cut */
};

/* Prints the first `rows` in their present order. */
void kernels_print(const struct terminal *terminal, const struct kernels *kernels, size_t rows,
                   enum kernel_detail detail);
void slowest_print(const struct terminal *terminal, const struct slowest *slowest, bool with_process);
