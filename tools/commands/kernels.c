#include "tools/base/message.h"
#include "tools/commands/command.h"
#include "tools/render/order.h"
#include "tools/render/table_json.h"
#include "tools/render/units.h"
#include "tools/views/kernel_view.h"
#include "tools/views/range_view.h"
#include "tools/views/timing_view.h"

enum {
    DEFAULT_ROWS = 40
};

static struct order order = {&kernel_table, "time"};
static const char *columns;
static int64_t top = -1, slowest_count = -1;
static bool full, by_range;

static void print_headline(const struct terminal *terminal, const struct kernels *kernels, const char *mark) {
    const struct activity_total *timed = &kernels->timed[ACTIVITY_KERNEL];
    struct text line = {0};
    text_format(&line, "%s launch%s of %s kernel%s", unit_count((int64_t)kernels->launches).text,
                kernels->launches == 1 ? "" : "es", unit_count((int64_t)kernels->all.count).text,
                plural(kernels->all.count));
    if (timed->count && timed->count < kernels->launches)
        text_format(&line, "; the %s with a time", unit_count((int64_t)timed->count).text);
    if (timed->count)
        text_format(&line, " took %s%s on the device", mark, unit_duration((int64_t)timed->device_ns).text);
    terminal_line(terminal, STYLE_BOLD, "%s", text_string(&line));
    terminal_blank(terminal);
    text_free(&line);
}

static void print_other_work(const struct terminal *terminal, const char *what, struct activity_total total) {
    if (total.count)
        terminal_line(terminal, STYLE_DIM, "%s: %s in %s.", what, unit_count((int64_t)total.count).text,
                      unit_duration((int64_t)total.device_ns).text);
}

static void print_notes(const struct terminal *terminal, const struct analysis *analysis) {
    const struct kernels *kernels = &analysis->kernels;
    terminal_blank(terminal);
    timing_print(terminal, &analysis->timing);
    if (kernels->all.count && !full)
        terminal_line(terminal, STYLE_DIM,
                      "--full shows whole names, and all the grids and operations of each kernel.");
    print_other_work(terminal, "Graphs and calls of several kernels, timed only as a whole",
                     kernels->timed[ACTIVITY_SPAN]);
    print_other_work(terminal, "Copies", kernels->timed[ACTIVITY_COPY]);
    print_other_work(terminal, "Memsets", kernels->timed[ACTIVITY_MEMSET]);
    if (kernels->opaque_graph_launches)
        terminal_line(terminal, STYLE_DIM, "The kernels of %s graph launch%s are not counted: only CUPTI sees them.",
                      unit_count((int64_t)kernels->opaque_graph_launches).text,
                      kernels->opaque_graph_launches == 1 ? "" : "es");
    if (kernels->timed[ACTIVITY_KERNEL].unattributed)
        terminal_line(terminal, STYLE_DIM, "Timed launches with no known call: %s.",
                      unit_count((int64_t)kernels->timed[ACTIVITY_KERNEL].unattributed).text);
}

static void print_text(const struct terminal *terminal, const struct analysis *analysis,
                       const struct slowest *slowest) {
    size_t rows = top > 0 ? (size_t)top : top < 0 ? DEFAULT_ROWS : SIZE_MAX;
    if (by_range)
        range_totals_print(terminal, range_totals_of_kernels(&analysis->kernels), "launches",
                           timing_mark(&analysis->timing), rows);
    if (!analysis->kernels.all.count)
        terminal_line(terminal, STYLE_PLAIN, "The trace has no kernel launches.");
    else
        print_headline(terminal, &analysis->kernels, timing_mark(&analysis->timing));
    if (!slowest->limit)
        kernels_print(terminal, &analysis->kernels, (struct excerpt){rows, columns},
                      full ? KERNELS_FULL : KERNELS_TABLE);
    else if (slowest->launches.count)
        slowest_print(terminal, slowest, columns, analysis->processes.count > 1);
    else if (analysis->kernels.all.count)
        terminal_line(terminal, STYLE_PLAIN, "No launch was timed.");
    if (analysis->kernels.all.count || analysis->timing.choices.count)
        print_notes(terminal, analysis);
}

static void warn_of(void *context, const char *sentence) {
    (void)context;
    warn("%s", sentence);
}

static void print_json(const struct analysis *analysis, const struct slowest *slowest) {
    const struct kernels *kernels = &analysis->kernels;
    for (size_t i = 0; i < slowest->launches.count; i++)
        row_print_json(&launch_table, slowest->launches.items[i].process, &slowest->launches.items[i]);
    for (size_t i = 0; !slowest->limit && i < kernels->all.count && (top <= 0 || i < (size_t)top); i++)
        row_print_json(&kernel_table, kernels, kernels->all.items[i]);
    if (kernels->launches && !kernels->timed[ACTIVITY_KERNEL].count)
        timing_sentences(&analysis->timing, warn_of, NULL);
}

static int show_kernels(const struct invocation *invocation, const struct run *run) {
    struct analysis analysis;
    struct slowest slowest;
    if (slowest_count == 0 || slowest_count > MAX_SLOWEST)
        fail("--slowest takes a number from 1 to %d", MAX_SLOWEST);
    if (full && columns)
        fail("--full prints paragraphs, which have no --columns");
    table_check_keys(slowest_count > 0 ? &launch_table : &kernel_table, columns);
    struct observer observer = slowest_observer(&slowest, slowest_count > 0 ? (size_t)slowest_count : 0);
    analysis_read(&analysis, run,
                  ANALYSE_KERNELS | (slowest.limit ? ANALYSE_STEPS : 0) | (by_range ? ANALYSE_BY_RANGE : 0), &observer,
                  slowest.limit ? 1 : 0);
    slowest_find_steps(&slowest, &analysis);
    order_sort(order, &analysis.kernels, analysis.kernels.all.items, analysis.kernels.all.count);
    if (invocation->json)
        print_json(&analysis, &slowest);
    else
        print_text(&invocation->terminal, &analysis, &slowest);
    if (by_range && analysis.dropped_calls)
        warn("--by-range leaves out the launches that the size cap dropped: their ranges are unknown");
    if (analysis.kernels.further)
        warn("there are too many kernels: of the later ones, only the costliest have rows of their own");
    free(slowest.launches.items);
    analysis_free(&analysis);
    return 0;
}

static const struct option options[] = {
    {"sort", 's', OPTION_ORDER, &order, "FIELD", "time (the default), mean, p99, max, launches, first or any field"},
    {"columns", 'c', OPTION_TEXT, &columns, "LIST",
     "show these fields of the JSON as text, such as name,p99_ns; or all"},
    {"top", 'n', OPTION_NUMBER, &top, "N", "rows to show (default 40, and all in JSON; 0 for all)"},
    {"slowest", 0, OPTION_NUMBER, &slowest_count, "N", "list the N slowest single launches instead"},
    {"full", 0, OPTION_FLAG, &full, NULL, "show whole names, and each kernel's grids and operations"},
    {"by-range", 0, OPTION_FLAG, &by_range, NULL, "group by the innermost NVTX range"},
    {0},
};

const struct command kernels_command = {
    .name = "kernels",
    .summary = "device time per kernel",
    .operands = "[TRACE...]",
    .details = "Lists each kernel with its launches, its time on the device, its grid and block, and what launched it. "
               "Times come from CUPTI, or else from CUDA events. Without either, launches are still counted.",
    .flags = COMMAND_JSON | COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .show = show_kernels,
};
