#include "tools/analysis/idle.h"
#include "tools/commands/command.h"
#include "tools/views/summary_view.h"

static int64_t top = 10;
static bool all_columns;

static int show_summary(const struct invocation *invocation, const struct run *run) {
    struct analysis analysis;
    analysis_read(&analysis, run, ANALYSE_ALL & ~(ANALYSE_RANGES | ANALYSE_CAUSES), NULL, 0);
    idle_gaps_explain(&analysis);
    if (invocation->json) {
        struct json json = {0};
        summary_write(&json, NULL, &analysis);
        json_print_line(&json, stdout);
        json_free(&json);
    } else {
        summary_print(&invocation->terminal, &analysis,
                      (struct excerpt){top ? (size_t)top : SIZE_MAX, all_columns ? "all" : NULL});
    }
    analysis_free(&analysis);
    return 0;
}

static const struct option options[] = {
    {"top", 'n', OPTION_NUMBER, &top, "N", "rows in each table (default 10; 0 for all)"},
    {"all-columns", 0, OPTION_FLAG, &all_columns, NULL, "every field of each table"},
    {0},
};

const struct command summary_command = {
    .name = "summary",
    .summary = "where the time went, which calls failed, which devices and libraries were used",
    .operands = "[TRACE...]",
    .details = "Shows how the run ended, its failures, its devices, its costliest operations and functions, and its "
               "libraries.\n"
               "Host time is the time spent inside a call. Launches return before their kernels run, so a slow kernel "
               "shows as a long wait in a later call.",
    .flags = COMMAND_JSON | COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .show = show_summary,
};
