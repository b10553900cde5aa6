#include "tools/commands/command.h"
#include "tools/render/table_json.h"
#include "tools/views/step_view.h"
#include "tools/views/timing_view.h"

enum {
    DEFAULT_ROWS = 20
};

static const char *columns;
static int64_t top = -1;

/* A rank without steps is worth a word where others have some, but its loader's workers are not. */
static struct result_list choose_processes(const struct analysis *analysis) {
    struct result_list chosen = {0};
    struct map ranks = {0};
    for (size_t i = 0; i < analysis->processes.count; i++) {
        const struct process_analysis *result = &analysis->processes.items[i];
        if (result->steps.count) {
            *VECTOR_PUSH(chosen) = result;
            map_put(&ranks, (uint64_t)result->process->rank, result->process);
        }
    }
    for (size_t i = 0; chosen.count && i < analysis->processes.count; i++) {
        const struct process_analysis *result = &analysis->processes.items[i];
        if (result->process->rank != NO_RANK && !map_put(&ranks, (uint64_t)result->process->rank, result->process))
            *VECTOR_PUSH(chosen) = result;
    }
    map_free(&ranks, NULL);
    return chosen;
}

static void print_text(const struct terminal *terminal, const struct analysis *analysis) {
    struct excerpt excerpt = {top > 0 ? (size_t)top : top < 0 ? DEFAULT_ROWS : SIZE_MAX, columns};
    struct result_list chosen = choose_processes(analysis);
    bool has_layers = false;
    for (size_t i = 0; i < analysis->processes.count; i++)
        has_layers |= analysis->processes.items[i].steps.has_only_layers;
    rank_blocks_print(terminal, &step_blocks, analysis, chosen, excerpt);
    free(chosen.items);
    if (chosen.count)
        timing_print(terminal, &analysis->timing);
    else if (analysis->run->processes.items[0]->window.is_set)
        terminal_line(terminal, STYLE_PLAIN, "No step starts in this part of the run.");
    else if (has_layers)
        terminal_line(terminal, STYLE_PLAIN,
                      "No steps: what repeats in this run is likely the layers of a model. If it is a loop of steps, "
                      "name its line with --step-at. `gputrace lines` shows where the time went.");
    else
        terminal_line(terminal, STYLE_PLAIN,
                      "No steps: nothing in this run's GPU work repeats. `gputrace lines` shows where its time went.");
}

static int show_steps(const struct invocation *invocation, const struct run *run) {
    struct analysis analysis;
    table_check_keys(&step_table, columns);
    analysis_read(&analysis, run, ANALYSE_STEPS, NULL, 0);
    for (size_t i = 0; invocation->json && i < analysis.processes.count; i++) {
        const struct process_analysis *result = &analysis.processes.items[i];
        for (size_t j = 0; j < result->steps.rows.count && (top <= 0 || j < (size_t)top); j++)
            row_print_json(&step_table, result, &result->steps.rows.items[j]);
    }
    if (!invocation->json)
        print_text(&invocation->terminal, &analysis);
    analysis_free(&analysis);
    return 0;
}

static const struct option options[] = {
    {"columns", 'c', OPTION_TEXT, &columns, "LIST",
     "show these fields of the JSON as text, such as step,wait_ns; or all"},
    {"top", 'n', OPTION_NUMBER, &top, "N",
     "rows to show for each process (default 20, and all in JSON; 0 for all, of every rank)"},
    {0},
};

const struct command steps_command = {
    .name = "steps",
    .summary = "the steps of a job, and where each one's time went",
    .operands = "[TRACE...]",
    .details = "Finds the steps from the work that repeats, with no annotation, and numbers them from 0. Each has its "
               "time on the device, the host's waiting and working, and the memory that was held.\n"
               "A step is one of the optimizer, or else a backward pass, a call of the model, or a turn of the main "
               "loop. --step-at overrules that, in every command.",
    .flags = COMMAND_JSON | COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .show = show_steps,
};
