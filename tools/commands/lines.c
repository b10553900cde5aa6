#include "tools/analysis/analysis.h"
#include "tools/commands/command.h"
#include "tools/render/listing.h"
#include "tools/render/order.h"
#include "tools/render/table_json.h"
#include "tools/views/layer_view.h"
#include "tools/views/line_view.h"
#include "tools/views/timing_view.h"

enum {
    DEFAULT_ROWS = 30,
    DEEPER_ROWS = 10,
};

static struct order order = {&line_table, "time"};
static struct line_choice choice;
static const char *columns;
static int64_t top = -1;

/* A moment that Python spent in a package by itself, as in an import, would only crowd the user's lines. */
static bool is_negligible(const struct line_row *row, const struct cost *total) {
    const struct cost *cost = &row->cost;
    bool used_gpu = cost->launches || cost->pieces || cost->wait_ns || cost->allocated_bytes || cost->live_bytes;
    return row->site && row->site->is_installed && !used_gpu && cost->away_ns < total->away_ns / 20;
}

static void print_text(const struct terminal *terminal, const struct analysis *analysis, const struct line_rows *rows) {
    struct excerpt excerpt = {top > 0 ? (size_t)top : top < 0 ? DEFAULT_ROWS : SIZE_MAX, columns};
    const char *by_function =
        "function,label,device_ns,share,launches,wait_ns,host_ns,live_bytes,backward_ns,allocated_bytes";
    struct listing listing = listing_begin(&line_table, excerpt, choice.by_function ? by_function : NULL);
    listing.sorted_by = order_column(order);
    bool has_site = false;
    for (size_t i = 0; i < rows->all.count; i++) {
        if (!top || !is_negligible(rows->all.items[i], &rows->total))
            listing_add(&listing, rows, rows->all.items[i]);
        has_site |= rows->all.items[i]->site != NULL;
    }
    listing_print(&listing, terminal, NULL);
    if (!rows->all.count) {
        terminal_line(terminal, STYLE_PLAIN, "The trace has no launch, copy, wait or allocation.");
        return;
    }
    const struct site *dominant = choice.into || choice.innermost ? NULL : line_rows_dominant(rows);
    if (dominant && !choice.by_function && !columns) {
        lines_print_inside(terminal, &analysis->lines, dominant, DEEPER_ROWS);
        layers_print_top(terminal, &analysis->lines.layers, DEEPER_ROWS);
    }
    terminal_blank(terminal);
    const struct process *process = analysis->run->processes.items[0];
    if (process_is_imported(process) && !note_text(process->identity, FIELD(process, places)))
        terminal_line(terminal, STYLE_PLAIN,
                      "The recording has no Python stacks%s. torch.profiler takes them with with_stack=True.",
                      has_site ? ", so its ranges stand for lines" : "");
    else if (!has_site)
        terminal_line(
            terminal, STYLE_PLAIN,
            "The trace has no lines: it is from an older gputrace, or from a Python that this one does not know.");
    else if (dominant)
        terminal_line(terminal, STYLE_DIM,
                      "To look inside the top line, name the package that it calls, as in --into transformers, or use "
                      "--innermost.");
    timing_print(terminal, &analysis->timing);
}

static int show_lines(const struct invocation *invocation, const struct run *run) {
    struct analysis analysis;
    table_check_keys(&line_table, columns);
    analysis_read(&analysis, run, ANALYSE_LINES, NULL, 0);
    struct line_rows rows = line_rows_of(&analysis.lines, choice);
    rows.shows_source = true;
    order_sort(order, &rows, rows.all.items, rows.all.count);
    for (size_t i = 0; invocation->json && i < rows.all.count && (top <= 0 || i < (size_t)top); i++)
        row_print_json(&line_table, &rows, rows.all.items[i]);
    if (!invocation->json)
        print_text(&invocation->terminal, &analysis, &rows);
    line_rows_free(&rows);
    analysis_free(&analysis);
    return 0;
}

static const struct option options[] = {
    {"sort", 's', OPTION_ORDER, &order, "FIELD", "time (the default), wait, host, memory, live, launches or any field"},
    {"by-function", 0, OPTION_FLAG, &choice.by_function, NULL, "one row for each function"},
    {"into", 0, OPTION_TEXT, &choice.into, "NAME",
     "go deeper: the lines of files with this in their path, such as a package"},
    {"innermost", 0, OPTION_FLAG, &choice.innermost, NULL, "go deepest: the innermost line, wherever it is"},
    {"columns", 'c', OPTION_TEXT, &columns, "LIST",
     "show these fields of the JSON as text, such as label,wait_ns; or all"},
    {"top", 'n', OPTION_NUMBER, &top, "N", "rows to show (default 30, and all in JSON; 0 for all)"},
    {0},
};

const struct command lines_command = {
    .name = "lines",
    .summary = "device time, waiting and memory by line of your program",
    .operands = "[TRACE...]",
    .details = "Lists the lines of your own code, the costliest first. Backward work belongs to the forward line that "
               "caused it, and a graph's kernels to the lines that were captured.",
    .flags = COMMAND_JSON | COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .show = show_lines,
};
