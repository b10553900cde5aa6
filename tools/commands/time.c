#include "tools/commands/command.h"
#include "tools/render/table_json.h"
#include "tools/views/time_view.h"
#include "tools/views/timing_view.h"

enum {
    DEFAULT_ROWS = 20
};

static const char *columns;
static int64_t top = -1;
static bool is_by_line;

static void print_account(const struct terminal *terminal, struct result_list results, struct excerpt excerpt) {
    struct time_rows rows = time_rows_of(results, is_by_line);
    char *headline = time_headline(&rows);
    terminal_line(terminal, STYLE_BOLD, "%s", headline);
    terminal_blank(terminal);
    time_print(terminal, &rows, excerpt, NULL);
    terminal_blank(terminal);
    free(headline);
    free(rows.all.items);
}

static void print_rank(const struct terminal *terminal, const struct analysis *analysis,
                       const struct process_analysis *result, struct excerpt excerpt) {
    (void)analysis;
    if (result->process->rank != NO_RANK)
        terminal_line(terminal, STYLE_DIM, "Rank %d, pid %u", result->process->rank, result->process->pid);
    else
        terminal_line(terminal, STYLE_DIM, "Process %u", result->process->pid);
    print_account(terminal, (struct result_list){&result, 1}, excerpt);
}

/* With the rest of the time added, so that a small part cannot tell two ranks apart. */
static void describe(struct alike *alike, const struct process_analysis *result) {
    for (enum part part = 0; part < TIME_PARTS; part++)
        alike_add_figure(alike, UNIT_DURATION,
                         (double)(account_time(&result->account, part) + interval_length(result->account.when)));
}

static void print_collectives(const struct terminal *terminal, struct result_list results, struct excerpt excerpt) {
    struct time_rows rows = time_rows_of(results, true);
    struct listing listing = listing_begin(&time_table, excerpt, "collective,bytes,time_ns,share,gb_per_s,label");
    for (size_t i = 0; i < rows.all.count; i++)
        if (rows.all.items[i].op && rows.all.items[i].ns >= rows.whole_ns / 1000)
            listing_add(&listing, &rows, &rows.all.items[i]);
    bool has_rows = listing.count;
    if (has_rows)
        terminal_line(terminal, STYLE_BOLD, "Communication that nothing hides");
    listing_print(&listing, terminal, NULL);
    if (has_rows)
        terminal_blank(terminal);
    free(rows.all.items);
}

static void print_text(const struct terminal *terminal, const struct analysis *analysis, struct result_list results) {
    struct excerpt excerpt = {top > 0 ? (size_t)top : top < 0 ? DEFAULT_ROWS : SIZE_MAX, columns};
    if (!results.count) {
        terminal_line(terminal, STYLE_PLAIN, "No work reached a GPU, so there is no time to account for.");
        return;
    }
    print_account(terminal, results, excerpt);
    if (!is_by_line)
        print_collectives(terminal, results, excerpt);
    if (results.count > 1)
        rank_blocks_print(terminal, &(struct block_view){describe, print_rank}, analysis, results, excerpt);
    timing_print(terminal, &analysis->timing);
}

static void print_json(struct result_list results) {
    for (size_t i = 0; i < results.count; i++) {
        struct time_rows rows = time_rows_of((struct result_list){&results.items[i], 1}, true);
        for (size_t j = 0; j < rows.all.count && (top <= 0 || j < (size_t)top); j++)
            row_print_json(&time_table, &rows, &rows.all.items[j]);
        free(rows.all.items);
    }
}

static int show_time(const struct invocation *invocation, const struct run *run) {
    struct analysis analysis;
    table_check_keys(&time_table, columns);
    analysis_read(&analysis, run, ANALYSE_TIME, NULL, 0);
    struct result_list results = accounted_processes(&analysis);
    if (invocation->json)
        print_json(results);
    else
        print_text(&invocation->terminal, &analysis, results);
    free(results.items);
    analysis_free(&analysis);
    return 0;
}

static const struct option options[] = {
    {"by-line", 0, OPTION_FLAG, &is_by_line, NULL, "a row for each line of each part, as JSON always has"},
    {"columns", 'c', OPTION_TEXT, &columns, "LIST",
     "show these fields of the JSON as text, such as part,avoidable_ns; or all"},
    {"top", 'n', OPTION_NUMBER, &top, "N", "rows to show (default 20, and all in JSON; 0 for all, of every rank)"},
    {0},
};

const struct command time_command = {
    .name = "time",
    .summary = "where the time of the steps went, in parts that add up",
    .operands = "[TRACE...]",
    .details = "Gives every moment from the first step to the last to one part. Either the device computes, or it only "
               "communicates or copies, or it idles for a reason on the host.",
    .flags = COMMAND_JSON | COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .show = show_time,
};
