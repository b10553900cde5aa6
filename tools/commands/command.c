#include "tools/commands/command.h"

#include "common/version.h"
#include "tools/base/message.h"
#include "tools/base/progress.h"
#include "tools/base/shell_words.h"
#include "tools/commands/options.h"
#include "tools/convert/convert.h"
#include "tools/convert/import/import.h"
#include "tools/launch/preload.h"
#include "tools/views/process_view.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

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

static bool is_program(const char *name) {
    struct stat status;
    char *path = find_program(name);
    bool found = path && stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
    free(path);
    return found;
}

static _Noreturn void suggest(const char *start, char *const *words) {
    struct text line = {0};
    for (char *const *at = words; *at; at++) {
        char *word = shell_quote(*at);
        text_format(&line, " %s", word);
        free(word);
    }
    fail("unknown command '%s': did you mean: gputrace %s%s", words[0], start, text_string(&line));
}

/* The words are what was typed from the command's name on. */
static const struct command *find_command(char *const *words) {
    const char *name = words[0];
    struct suggestion suggestion = {.typed = name};
    struct stat status;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
        suggestion_consider(&suggestion, commands[i]->name);
    }
    if (strcmp(name, "--") == 0 && words[1])
        suggest("run", words);
    if (suggestion.best && !(is_program(name) && words[1]))
        fail("unknown command '%s': did you mean '%s'?", name, suggestion.best);
    if (strstr(name, TRACE_SUFFIX) || (!is_program(name) && stat(name, &status) == 0 && S_ISDIR(status.st_mode)))
        suggest("summary", words);
    if (!is_program(name) && fnmatch("*.py", name, 0) == 0)
        suggest("run -- python", words);
    if (is_program(name) || strchr(name, '/') || span_starts(span_of(name), "python"))
        suggest("run --", words);
    if (words[1])
        fail("unknown command '%s': `gputrace run -- COMMAND` traces a program, and `gputrace --help` lists the rest",
             name);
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
        stretch_apply(&invocation->stretch, runs.items[i]);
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
            options_print_help(find_command(words + 2));
        else
            print_overview(stdout);
        return 0;
    }
    const struct command *command = find_command(words + 1);
    struct invocation invocation = {.stretch = WHOLE_RUN, .terminal = terminal_open(stdout)};
    if (!options_parse(command, &invocation, count - 2, words + 2))
        return 0;
    return command->show ? show_runs(command, &invocation) : command->execute(&invocation);
}

int command_main(int count, char **words) {
    trace_files_convert_with(&old_formats);
    runs_import_with(&other_profilers);
    int status = dispatch(count, words);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write the output: %s", strerror(errno));
    return status;
}
