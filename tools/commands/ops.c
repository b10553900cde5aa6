#include "tools/analysis/analysis.h"
#include "tools/analysis/op_folding.h"
#include "tools/base/message.h"
#include "tools/commands/command.h"
#include "tools/render/order.h"
#include "tools/render/table_json.h"
#include "tools/render/units.h"
#include "tools/views/op_view.h"
#include "tools/views/range_view.h"
#include "tools/views/timing_view.h"

enum {
    DEFAULT_ROWS = 40
};

static struct order order = {&op_table, "time"};
static const char *columns;
static int64_t top = -1;
static bool searches, by_range, each_shape;

static void show_searches(const struct invocation *invocation, const struct ops *ops, size_t rows) {
    for (size_t i = 0; i < ops->searches.all.count && i < rows; i++) {
        if (invocation->json) {
            row_print_json(&search_table, ops, ops->searches.all.items[i]);
            continue;
        }
        if (i)
            terminal_blank(&invocation->terminal);
        search_print(&invocation->terminal, ops, ops->searches.all.items[i], columns);
    }
    if (!invocation->json && !ops->searches.all.count)
        terminal_line(&invocation->terminal, STYLE_PLAIN, "The trace has no algorithm searches.");
    else if (!invocation->json)
        print_rest(&invocation->terminal, ops->searches.all.count, rows);
}

static void print_notes(const struct terminal *terminal, const struct analysis *analysis) {
    const struct ops *ops = &analysis->ops;
    size_t choices = 0;
    bool any_offered = false;
    for (size_t i = 0; i < ops->searches.all.count; i++)
        choices += ops->searches.all.items[i]->candidates.count > 1;
    for (size_t i = 0; i < ops->all.count; i++)
        any_offered |= ops->all.items[i]->workspace_offered > ops->all.items[i]->workspace_required;
    if (ops->all.count || choices)
        terminal_blank(terminal);
    if (any_offered)
        terminal_line(terminal, STYLE_DIM, "A workspace of \"A of B\" requires A and was offered B; ? is unknown.");
    if (ops->all.count)
        timing_print(terminal, &analysis->timing);
    if (ops->all.count && !ops->device_ns)
        terminal_line(terminal, STYLE_DIM, "Host time is what a call took to queue its work.");
    if (choices)
        terminal_line(terminal, STYLE_DIM, "%zu shape%s had several candidate algorithms (--searches shows them).",
                      choices, plural(choices));
}

static void print_ops(const struct terminal *terminal, const struct analysis *analysis, size_t rows) {
    const struct ops *ops = &analysis->ops;
    if (ops->all.count) {
        terminal_line(terminal, STYLE_BOLD, "%s distinct operation%s in %s call%s took %s%s %s",
                      unit_count((int64_t)ops->all.count).text, plural(ops->all.count),
                      unit_count((int64_t)ops->calls).text, plural(ops->calls),
                      ops->device_ns ? timing_mark(&analysis->timing) : "",
                      unit_duration((int64_t)(ops->device_ns ? ops->device_ns : ops->host_ns)).text,
                      ops->device_ns ? "on the device" : "of host time");
        terminal_blank(terminal);
    } else {
        terminal_line(terminal, STYLE_PLAIN, "The trace has no cuDNN, cuBLAS or NCCL operations.");
    }
    struct ops folded = ops_fold(ops);
    order_sort(order, &folded, folded.all.items, folded.all.count);
    ops_print(terminal, each_shape ? ops : &folded, (struct excerpt){rows, columns}, false);
    print_notes(terminal, analysis);
    if (!each_shape && folded.all.count < ops->all.count)
        terminal_line(terminal, STYLE_DIM, "A layer whose shapes vary has one row (--each-shape shows them all).");
    folded_ops_free(&folded);
}

static int show_ops(const struct invocation *invocation, const struct run *run) {
    struct analysis analysis;
    size_t rows = top > 0 ? (size_t)top : top < 0 && !invocation->json ? DEFAULT_ROWS : SIZE_MAX;
    table_check_keys(searches ? &candidate_table : &op_table, columns);
    analysis_read(&analysis, run, ANALYSE_OPS | (by_range ? ANALYSE_BY_RANGE : 0), NULL, 0);
    order_sort(order, &analysis.ops, analysis.ops.all.items, analysis.ops.all.count);
    if (by_range && !searches && !invocation->json)
        range_totals_print(&invocation->terminal, range_totals_of_ops(&analysis.ops), "calls",
                           timing_mark(&analysis.timing), rows);
    if (searches)
        show_searches(invocation, &analysis.ops, rows);
    else if (!invocation->json)
        print_ops(&invocation->terminal, &analysis, rows);
    for (size_t i = 0; invocation->json && !searches && i < analysis.ops.all.count && i < rows; i++)
        row_print_json(&op_table, &analysis.ops, analysis.ops.all.items[i]);
    if (by_range && analysis.dropped_calls)
        warn("--by-range leaves out the operations that the size cap dropped: their ranges are unknown");
    if (analysis.ops.is_full)
        warn("there are too many distinct operations: of the later ones, only the costliest have rows of their own");
    analysis_free(&analysis);
    return 0;
}

static const struct option options[] = {
    {"sort", 's', OPTION_ORDER, &order, "FIELD",
     "time (the default: on the device where known), host, device, calls, workspace, flops, first or any field"},
    {"columns", 'c', OPTION_TEXT, &columns, "LIST",
     "show these fields of the JSON as text, such as op,calls,host_ns; or all"},
    {"top", 'n', OPTION_NUMBER, &top, "N", "rows to show (default 40, and all in JSON; 0 for all)"},
    {"searches", 0, OPTION_FLAG, &searches, NULL, "show the candidates of each algorithm search, and which was used"},
    {"each-shape", 0, OPTION_FLAG, &each_shape, NULL, "a row for each shape of a layer, as JSON always has"},
    {"by-range", 0, OPTION_FLAG, &by_range, NULL, "group by the innermost NVTX range"},
    {0},
};

const struct command ops_command = {
    .name = "ops",
    .summary = "one row per distinct convolution, matmul, norm, attention or collective",
    .operands = "[TRACE...]",
    .details =
        "Groups the calls to cuDNN, cuBLAS, cuBLASLt and NCCL by shape, data type, layout and algorithm. "
        "A convolution's x, w and y are those of the forward pass. A matmul's m, n and k are cuBLAS's own, which is "
        "column-major.",
    .flags = COMMAND_JSON | COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .show = show_ops,
};
