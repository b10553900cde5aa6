#include "tools/base/message.h"
#include "tools/base/progress.h"
#include "tools/commands/command.h"
#include "tools/diff/difference_view.h"
#include "tools/views/process_view.h"

static int64_t top = 10;
static struct stretch bad_stretch = WHOLE_RUN;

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
    size_t operands = invocation->selection.path_count;
    if (operands > 2 || (operands < 2 && !(stretch_is_set(&invocation->stretch) && stretch_is_set(&bad_stretch))))
        fail("diff needs two traces, as in `diff GOOD BAD`, or two stretches, as in `diff --steps 10-19 --bad-steps "
             "60-69`");
    if (invocation->selection.all_runs)
        fail("diff compares one run with another, so it does not take --all-runs");
    bad_stretch.step_at = invocation->stretch.step_at;
    struct runs runs[2];
    struct side sides[2];
    struct differences differences;
    for (size_t i = 0; i < 2; i++) {
        command_find_runs(&runs[i], &(struct selection){.paths = invocation->selection.paths + (operands == 2 ? i : 0),
                                                        .path_count = operands > 0,
                                                        .ranks = invocation->selection.ranks});
        stretch_apply(i && stretch_is_set(&bad_stretch) ? &bad_stretch : &invocation->stretch, runs[i].items[0]);
    }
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
    {"top", 'n', OPTION_NUMBER, &top, "N", "operations to show (default 10; 0 for all)"},
    {"bad-since", 0, OPTION_DURATION, &bad_stretch.since_ns, "TIME", "--since for the bad side, where it differs"},
    {"bad-until", 0, OPTION_DURATION, &bad_stretch.until_ns, "TIME", "the same for --until"},
    {"bad-steps", 0, OPTION_NUMBERS, &bad_stretch.steps, "A-B", "the same for --steps"},
    {0},
};

const struct command diff_command = {
    .name = "diff",
    .summary = "what differs between a good run and a bad one, or two stretches of one run",
    .operands = "[GOOD] [BAD]",
    .details = "Opens with the step time and what explains its change. Then compares the outcome, the first call that "
               "fails in only one run, the driver, the devices, the libraries and "
               "the environment, and for each operation its algorithm, its workspace and its time.\n"
               "GOOD and BAD are each a trace file or a folder, which means its newest run. With one run, name two "
               "stretches: --steps 10-19 --bad-steps 60-69.",
    .flags = COMMAND_JSON | COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .execute = execute_diff,
};
