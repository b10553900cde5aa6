/* Kernels, and single launches of them. */
#pragma once

#include "tools/analysis/slowest.h"
#include "tools/render/listing.h"
#include "tools/views/kernel_names.h"

extern const struct table kernel_table; /* rows are struct kernel, and the whole is their struct kernels */
extern const struct table launch_table; /* rows are struct timed_launch, and the whole is each one's process */
extern const struct table launcher_table, configuration_table;

/* The layout of both tables, in text and in the report. */
struct kernel_layout {
    struct kernel_names names;
    bool has_shapes;
};

/* What the columns of kernels and of launches have in common. */
void cell_kernel_name(struct cell *cell, const struct kernel *kernel);
void cell_extent(struct cell *cell, const uint32_t *extent);
void cell_show_extent(struct cell *cell, const uint32_t *extent, bool varies);
void cell_show_launcher(struct cell *cell, struct launcher launcher, size_t others);
cell_getter get_launcher_op, get_launcher_shape; /* of a struct launcher */

enum kernel_detail {
    KERNELS_BRIEF, /* only the main columns */
    KERNELS_TABLE,
    KERNELS_FULL, /* a paragraph each, with nothing cut */
};

/* Prints them in their present order. */
void kernels_print(const struct terminal *terminal, const struct kernels *kernels, struct excerpt excerpt,
                   enum kernel_detail detail);
void slowest_print(const struct terminal *terminal, const struct slowest *slowest, const char *columns,
                   bool with_process);
