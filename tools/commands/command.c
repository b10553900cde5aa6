#include "tools/commands/command.h"

#include "common/version.h"
#include "tools/base/message.h"
#include "tools/base/progress.h"
#include "tools/commands/options.h"
#include "tools/output/process_view.h"

#include <errno.h>

static const struct command *const commands[] = {
#define COMMAND(name) &name##_command,
#include "tools/commands/commands.def"
#undef COMMAND
};

static void print_overview(FILE *file) {
    struct terminal terminal = help_terminal(file);
    terminal_line(&terminal, STYLE_BOLD, "Usage: gputrace COMMAND [OPTIONS] [TRACE...]");
    terminal_blank(&terminal);
    terminal_line(&terminal, STYLE_PLAIN, "Records and explains a program's calls to CUDA, cuDNN, cuBLAS and NCCL.");
    terminal_heading(&terminal, "Commands");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        help_print_entry(&terminal, commands[i]->name, 10, commands[i]->summary);
    terminal_blank(&terminal);
    terminal_line(&terminal, STYLE_PLAIN,
                  "Start with `gputrace run -- python train.py`. A TRACE is a file or a folder, by default "
                  "$GPUTRACE_DIR or ./gputrace-out. A folder means its newest run. `gputrace COMMAND --help` lists a "
                  "command's options, and `gputrace --version` gives the version.");
}

static const struct command *find_command(const char *name) {
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
        suggestion_consider(&suggestion, commands[i]->name);
    }
    if (suggestion.best)
        fail("unknown command '%s': did you mean '%s'?", name, suggestion.best);
    fail("unknown command '%s': `gputrace --help` lists the commands", name);
}

void command_find_runs(struct runs *runs, const struct selection *selection) {
    char *problem = runs_find(runs, selection);
    if (problem)
        fail("%s", problem);
}

static int show_runs(const struct command *command, const struct invocation *invocation) {
    struct runs runs;
    int status = 0;
    command_find_runs(&runs, &invocation->selection);
    for (size_t i = 0; i < runs.count; i++) {
        if (runs.count > 1 && !invocation->json) {
            if (i)
                terminal_blank(&invocation->terminal);
            terminal_line(&invocation->terminal, STYLE_BOLD, "=== Run %zu of %zu ===", i + 1, runs.count);
        }
        progress_start(run_file_bytes(runs.items[i]));
        int own = command->show(invocation, runs.items[i]);
        progress_start(0);
        run_warn_of_caveats(runs.items[i]);
        status = own > status ? own : status;
    }
    runs_free(&runs);
    return status;
}

static int dispatch(int count, char **words) {
    if (count < 2) {
        print_overview(stderr);
        return EXIT_TROUBLE;
    }
    struct span first = span_of(words[1]);
    if (span_is(first, "--version") || span_is(first, "-V")) {
        printf("gputrace %s (trace format %d)\n", GPUTRACE_VERSION, TRACE_FORMAT);
        return 0;
    }
    if (span_is(first, "--help") || span_is(first, "-h") || span_is(first, "help")) {
        if (count > 2)
            options_print_help(find_command(words[2]));
        else
            print_overview(stdout);
        return 0;
    }
    const struct command *command = find_command(words[1]);
    struct invocation invocation = {.terminal = terminal_open(stdout)};
    if (!options_parse(command, &invocation, count - 2, words + 2))
        return 0;
    return command->show ? show_runs(command, &invocation) : command->execute(&invocation);
}

int command_main(int count, char **words) {
    int status = dispatch(count, words);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write the output: %s", strerror(errno));
    return status;
}
