#include "tools/base/message.h"
#include "tools/base/progress.h"
#include "tools/commands/command.h"
#include "tools/diff/difference_view.h"
#include "tools/views/process_view.h"

static int64_t top = 20;

static void print(const struct invocation *invocation, const struct differences *differences) {
    struct json json = {0};
    for (size_t i = 0; invocation->json && i < differences->all.count; i++) {
        difference_write(&json, &differences->all.items[i]);
        json_print_line(&json, stdout);
    }
    if (!invocation->json)
        differences_print(&invocation->terminal, differences, top ? (size_t)top : SIZE_MAX);
    json_free(&json);
}

static int execute_diff(const struct invocation *invocation) {
    if (invocation->selection.path_count != 2)
        fail("diff needs two traces: gputrace diff GOOD BAD");
    if (invocation->selection.all_runs)
        fail("diff compares one run with another, so it does not take --all-runs");
    struct runs runs[2];
    struct side sides[2];
    struct differences differences;
    for (size_t i = 0; i < 2; i++)
        command_find_runs(&runs[i], &(struct selection){.paths = invocation->selection.paths + i,
                                                        .path_count = 1,
                                                        .ranks = invocation->selection.ranks});
    progress_start(run_file_bytes(runs[0].items[0]) + run_file_bytes(runs[1].items[0]));
    for (size_t i = 0; i < 2; i++)
        side_read(&sides[i], runs[i].items[0]);
    progress_start(0);
    differences_find(&differences, &sides[0], &sides[1]);
    print(invocation, &differences);
    differences_free(&differences);
    for (size_t i = 0; i < 2; i++) {
        run_warn_of_caveats(runs[i].items[0]);
        side_free(&sides[i]);
        runs_free(&runs[i]);
    }
    return 0;
}

static const struct option options[] = {
    {"top", 'n', OPTION_NUMBER, &top, "N", "operations to show (default 20; 0 for all)"},
    {0},
};

const struct command diff_command = {
    .name = "diff",
    .summary = "what differs between a good run and a bad one",
    .operands = "GOOD BAD",
    .details =
        "Compares the outcome, the first call that fails in only one run, the driver, the devices, the libraries and "
        "the environment, and for each operation its algorithm, its workspace and its time.\n"
        "GOOD and BAD are each a trace file or a folder, which means its newest run.",
    .flags = COMMAND_JSON | COMMAND_SELECTS,
    .options = options,
    .execute = execute_diff,
};
