#include "tools/analysis/analysis.h"
#include "tools/commands/command.h"
#include "tools/render/table_json.h"
#include "tools/views/layer_view.h"
#include "tools/views/timing_view.h"

#include <limits.h>

enum {
    DEFAULT_ROWS = 40
};

static const char *columns;
static int64_t top = -1, depth = -1;
static bool unfolded;

static unsigned most_depth(void) {
    return depth >= 0 && depth < UINT_MAX ? (unsigned)depth : UINT_MAX;
}

static void print_text(const struct terminal *terminal, const struct analysis *analysis,
                       const struct layer_rows *rows) {
    if (!rows->all.count) {
        terminal_line(terminal, STYLE_PLAIN,
                      "The trace has no layers. It has them where PyTorch 2.1 or later calls an nn.Module, and where "
                      "TensorFlow or JAX runs a compiled function, unless "
                      "GPUTRACE_FRAMEWORKS is 0. Try gputrace lines.");
        return;
    }
    struct excerpt excerpt = {top > 0 ? (size_t)top : top < 0 ? DEFAULT_ROWS : SIZE_MAX, columns};
    layers_print_tree(terminal, rows, excerpt, most_depth(), NULL);
    terminal_blank(terminal);
    phases_print(terminal, &rows->total);
    timing_print(terminal, &analysis->timing);
}

static int show_layers(const struct invocation *invocation, const struct run *run) {
    struct analysis analysis;
    table_check_keys(&layer_table, columns);
    analysis_read(&analysis, run, ANALYSE_KERNELS | ANALYSE_WORK, NULL, 0);
    struct layer_rows rows = layer_rows_of(&analysis.lines.layers, !invocation->json && !unfolded);
    for (size_t i = 0; invocation->json && i < rows.all.count; i++)
        if (rows.all.items[i].layer->depth <= most_depth())
            row_print_json(&layer_table, &rows, &rows.all.items[i]);
    if (!invocation->json)
        print_text(&invocation->terminal, &analysis, &rows);
    layer_rows_free(&rows);
    analysis_free(&analysis);
    return 0;
}

static const struct option options[] = {
    {"depth", 0, OPTION_NUMBER, &depth, "N", "levels to show below each model"},
    {"unfold", 0, OPTION_FLAG, &unfolded, NULL, "a row for each of like layers, as in JSON"},
    {"columns", 'c', OPTION_TEXT, &columns, "LIST",
     "show these fields of the JSON as text, such as layer,evaluation_ns; or all"},
    {"top", 'n', OPTION_NUMBER, &top, "N", "rows of text to show, the costliest (default 40; 0 for all)"},
    {0},
};

const struct command layers_command = {
    .name = "layers",
    .summary = "device time and memory by layer of the model",
    .operands = "[TRACE...]",
    .details = "Shows each model as a tree of its layers, with like layers folded into one row. A row includes its "
               "children. Backward work, and what checkpointing recomputes, belong to the layer that ran forward.",
    .flags = COMMAND_JSON | COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .show = show_layers,
};
