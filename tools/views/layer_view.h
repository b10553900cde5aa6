/* The costs of a run by layer, as a tree, and by phase. */
#pragma once

#include "tools/analysis/layer_costs.h"
#include "tools/render/listing.h"

/* A layer, or like layers that are folded into one row. */
struct layer_row {
    const struct model_layer *layer; /* the first of them */
    char *label;                     /* as in h.0…11.mlp */
    size_t count;
    struct phase_costs costs;
    int64_t peak_bytes; /* the sum of theirs, up to its parent's; or -1 */
    size_t parent;      /* its index plus 1, or 0 */
};

struct layer_rows {
    VECTOR(struct layer_row) all; /* each followed by its children, and the costliest model first */
    struct phase_costs total;
};

extern const struct table layer_table; /* its whole is a struct layer_rows */

/* Leaves out models that were only moved to the device, if any other ran. */
struct layer_rows layer_rows_of(const struct layer_costs *layers, bool folds);
void layer_rows_free(struct layer_rows *rows);

/* The costliest rows down to that depth, in their places in the tree. */
void layers_print_tree(const struct terminal *terminal, const struct layer_rows *rows, struct excerpt excerpt,
                       unsigned depth, const char *heading);

/* The costliest by their own work, under a heading. Returns whether there are any. */
bool layers_print_top(const struct terminal *terminal, const struct layer_costs *layers, size_t count);

/* One line, if any work has a phase. */
void phases_print(const struct terminal *terminal, const struct phase_costs *total);
void phases_write(struct json *json, const char *key, const struct phase_costs *total);

/* Accepts NULL. For people a model goes by its type. */
void cell_layer(struct cell *cell, const struct model_layer *layer);
cell_getter get_layer; /* of a member that is a const struct model_layer * */
