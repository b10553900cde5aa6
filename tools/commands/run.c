#include "tools/base/message.h"
#include "tools/base/progress.h"
#include "tools/base/shell_words.h"
#include "tools/commands/command.h"
#include "tools/diagnose/diagnosis.h"
#include "tools/diagnose/finding_view.h"
#include "tools/launch/ending.h"
#include "tools/launch/explain.h"
#include "tools/launch/folder.h"
#include "tools/launch/preload.h"
#include "tools/views/process_view.h"
#include "tools/views/summary_view.h"

#include <time.h>
#include <unistd.h>

static struct {
    const char *folder, *max_size, *include, *exclude, *timing, *ranks;
    bool sync, paused, quiet;
} settings;

static void set_variable(const char *name, const char *value) {
    if (value)
        setenv(name, value, 1);
}

/* The folder is made absolute, so that children which change their directory all write to the same one. */
static void set_variables(const char *folder, const char *run_name) {
    char *here = folder[0] == '/' ? NULL : getcwd(NULL, 0);
    char *absolute = here ? string_format("%s/%s", here, folder) : string_copy(folder);
    set_variable("GPUTRACE_DIR", absolute);
    set_variable("GPUTRACE_RUN", run_name);
    set_variable("GPUTRACE_MAX_SIZE", settings.max_size);
    set_variable("GPUTRACE_INCLUDE", settings.include);
    set_variable("GPUTRACE_EXCLUDE", settings.exclude);
    set_variable("GPUTRACE_TIMING", settings.timing);
    set_variable("GPUTRACE_SYNC", settings.sync ? "1" : NULL);
    set_variable("GPUTRACE_PAUSED", settings.paused ? "1" : NULL);
    set_variable("GPUTRACE_QUIET", settings.quiet ? "1" : NULL);
    free(absolute);
    free(here);
}

static char *fresh_run_name(void) {
    char host[65] = "";
    struct timespec now;
    gethostname(host, sizeof host - 1);
    clock_gettime(CLOCK_REALTIME, &now);
    return string_format("%s-%d-%lld.%09ld", host, (int)getpid(), (long long)now.tv_sec, now.tv_nsec);
}

static void explain_silence(const char *program, const char *folder) {
    struct terminal terminal = terminal_open(stderr);
    int error = folder_probe(folder);
    if (error) {
        warn("nothing could be recorded in %s: %s. Name another folder with --dir.", folder, strerror(error));
        return;
    }
    terminal_line(&terminal, STYLE_WARNING, "gputrace: no GPU activity: %s left no trace in %s.", program, folder);
    terminal_line(&terminal, STYLE_PLAIN,
                  "  It may be a build without CUDA, or may have ended before it loaded a GPU library.");
    terminal_line(&terminal, STYLE_PLAIN,
                  "  Work that it starts through sudo, ssh or a container does not inherit LD_PRELOAD.");
}

static void report(const struct run *run, const char *folder) {
    struct terminal terminal = terminal_open(stderr);
    struct analysis analysis;
    progress_start(run_file_bytes(run));
    struct findings findings = diagnose_run(&analysis, run);
    progress_start(0);
    terminal_blank(&terminal);
    findings_print(&terminal, &findings, run, SEVERITY_WARNING);
    summary_print_brief(&terminal, &analysis);
    terminal_blank(&terminal);
    run_warn_of_caveats(run);
    char *operand = shell_quote_path(folder);
    terminal = terminal_unwrapped(&terminal);
    terminal_line(&terminal, STYLE_DIM, "More: gputrace %s %s", findings.all.count ? "diagnose" : "summary", operand);
    free(operand);
    findings_free(&findings);
    analysis_free(&analysis);
}

static void report_ranks(struct selection selection, const char *folder) {
    struct runs runs;
    selection.ranks = settings.ranks;
    char *problem = runs_find(&runs, &selection);
    if (problem)
        warn("%s", problem);
    else
        report(runs.items[0], folder);
    runs_free(&runs);
    free(problem);
}

static int execute_run(const struct invocation *invocation) {
    char *const *command = invocation->selection.paths;
    explain_if_asked();
    if (!command[0])
        fail("run needs a command: gputrace run -- python train.py");
    char *folder = string_copy(settings.folder && *settings.folder ? settings.folder : default_trace_folder());
    char *name = fresh_run_name();
    set_variables(folder, name);
    preload_shim();
    bool is_untraceable = preload_warn_if_ignored(command[0]);
    struct child_result child = child_run(command);

    struct runs runs;
    struct selection selection = {.paths = &folder, .path_count = 1, .is_quiet = true, .name = name};
    free(runs_find(&runs, &selection));
    if (!runs.count && !is_untraceable) {
        explain_failed_start(command[0], &child);
        free(runs_find(&runs, &selection));
    }
    if (runs.count)
        ending_stamp(runs.items[0], &child);
    if (runs.count && !settings.quiet && settings.ranks)
        report_ranks(selection, folder);
    else if (runs.count && !settings.quiet)
        report(runs.items[0], folder);
    else if (!settings.quiet && !is_untraceable)
        explain_silence(command[0], folder);
    runs_free(&runs);
    free(name);
    free(folder);
    return child_imitate_ending(&child);
}

static const struct option options[] = {
    {"dir", 'o', OPTION_TEXT, &settings.folder, "FOLDER", "where traces go (GPUTRACE_DIR; default ./gputrace-out)"},
    {"max-size", 0, OPTION_TEXT, &settings.max_size, "SIZE",
     "cap for each process, or 0 (GPUTRACE_MAX_SIZE; default 1G)"},
    {"include", 0, OPTION_TEXT, &settings.include, "GLOBS", "record only these functions (GPUTRACE_INCLUDE)"},
    {"exclude", 0, OPTION_TEXT, &settings.exclude, "GLOBS", "do not record these functions (GPUTRACE_EXCLUDE)"},
    {"timing", 0, OPTION_CHOICE, &settings.timing, "auto|cupti|events|off", "device timing (GPUTRACE_TIMING)"},
    {"sync", 0, OPTION_FLAG, &settings.sync, NULL, "wait after each piece of device work (GPUTRACE_SYNC)"},
    {"paused", 0, OPTION_FLAG, &settings.paused, NULL, "start with recording paused (GPUTRACE_PAUSED)"},
    {"rank", 0, OPTION_NUMBERS, &settings.ranks, "LIST", "summarise only these ranks; all are traced"},
    {"quiet", 'q', OPTION_FLAG, &settings.quiet, NULL,
     "print no findings or summary, and silence the shim (GPUTRACE_QUIET)"},
    {0},
};

const struct command run_command = {
    .name = "run",
    .summary = "trace a command, then print findings and a short summary",
    .operands = "-- COMMAND [ARGUMENT...]",
    .details = "Runs the command with the shim preloaded, which also traces every process that it starts. The findings "
               "and the "
               "summary go to standard error.\n"
               "Each signal reaches the command once, and gputrace ends as the command did.",
    .flags = COMMAND_WRAPS,
    .options = options,
    .execute = execute_run,
};
