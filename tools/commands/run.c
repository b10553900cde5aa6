#include "common/beacon.h"
#include "tools/base/message.h"
#include "tools/base/progress.h"
#include "tools/base/shell_words.h"
#include "tools/commands/command.h"
#include "tools/diagnose/diagnosis.h"
#include "tools/diagnose/finding_view.h"
#include "tools/launch/ending.h"
#include "tools/launch/epilogue.h"
#include "tools/launch/explain.h"
#include "tools/launch/preload.h"
#include "tools/launch/silence.h"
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
    return string_format(LISTENING_RUN_PREFIX "%s-%d-%lld.%09ld", host, (int)getpid(), (long long)now.tv_sec,
                         now.tv_nsec);
}

/* One traced command, and after it has ended its traces. */
struct job {
    const char *program;
    char *folder, *name;
    bool is_untraceable;
    int listener;
    struct child_result child;
    struct runs runs;
};

static char *find_traces(struct job *job, const char *ranks) {
    runs_free(&job->runs);
    return runs_find(&job->runs,
                     &(struct selection){
                         .paths = &job->folder, .path_count = 1, .is_quiet = true, .name = job->name, .ranks = ranks});
}

static void record_ending(void *context) {
    struct job *job = context;
    free(find_traces(job, NULL));
    if (!job->runs.count && !job->is_untraceable) {
        explain_failed_start(job->program, &job->child);
        free(find_traces(job, NULL));
    }
    if (job->runs.count)
        ending_stamp(job->runs.items[0], &job->child);
}

static void print_summary(const struct run *run, const char *folder) {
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

static void report(void *context) {
    struct job *job = context;
    char *problem = job->runs.count && settings.ranks ? find_traces(job, settings.ranks) : NULL;
    if (problem)
        warn("%s", problem);
    else if (job->runs.count)
        print_summary(job->runs.items[0], job->folder);
    else if (!job->is_untraceable)
        silence_explain(job->listener, job->program, &job->child, job->folder);
    free(problem);
}

static void name_commands(const struct job *job, enum epilogue_outcome outcome) {
    char *operand = shell_quote_path(job->folder);
    const char *option = settings.ranks ? " --rank " : "", *ranks = settings.ranks ? settings.ranks : "";
    progress_erase();
    if (outcome == EPILOGUE_TOO_SLOW)
        warn("the trace takes more than %d s to read, so that is left for later.", EPILOGUE_SECONDS);
    else
        warn("reading the trace was cut short.");
    warn("for the findings, run: gputrace diagnose%s%s %s", option, ranks, operand);
    warn("for the summary, run: gputrace summary%s%s %s", option, ranks, operand);
    free(operand);
}

static int execute_run(const struct invocation *invocation) {
    char *const *command = invocation->selection.paths;
    explain_if_asked();
    if (!command[0])
        fail("run needs a command: gputrace run -- python train.py");
    struct job job = {.program = command[0], .name = fresh_run_name()};
    job.folder = string_copy(settings.folder && *settings.folder ? settings.folder : default_trace_folder());
    set_variables(job.folder, job.name);
    preload_shim();
    job.is_untraceable = preload_warn_if_ignored(job.program);
    job.listener = silence_listen(job.name);
    job.child = child_run(command);

    struct epilogue epilogue = {record_ending, settings.quiet ? NULL : report, &job};
    enum epilogue_outcome outcome = epilogue_run(&epilogue, &job.child);
    if (outcome != EPILOGUE_DONE && !settings.quiet && epilogue_can_speak())
        name_commands(&job, outcome);
    free(job.name);
    free(job.folder);
    return child_imitate_ending(&job.child);
}

static const struct option options[] = {
    {"dir", 'o', OPTION_TEXT, &settings.folder, "FOLDER", "where traces go (GPUTRACE_DIR; default ./gputrace-out)"},
    {"max-size", 0, OPTION_TEXT, &settings.max_size, "SIZE",
     "cap for each process, or 0 (GPUTRACE_MAX_SIZE; default 1G)"},
    {"include", 0, OPTION_TEXT, &settings.include, "GLOBS", "record only these functions (GPUTRACE_INCLUDE)"},
    {"exclude", 0, OPTION_TEXT, &settings.exclude, "GLOBS", "do not record these functions (GPUTRACE_EXCLUDE)"},
    {"timing", 0, OPTION_CHOICE, &settings.timing, "auto|sampled|cupti|events|off", "device timing (GPUTRACE_TIMING)"},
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
               "and the summary go to standard error. They get 2 seconds, unless that is a terminal.\n"
               "Each signal reaches the command once, and gputrace ends as the command did.",
    .flags = COMMAND_WRAPS,
    .options = options,
    .execute = execute_run,
};
