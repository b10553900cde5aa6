/* `pause` and `resume`: each sets the word in a trace's header that its process reads before every call. */
#include "tools/base/message.h"
#include "tools/commands/command.h"
#include "tools/render/units.h"

#include <errno.h>

struct switched {
    size_t running, elsewhere, refused;
};

static void switch_process(struct switched *switched, struct process *process, uint32_t paused) {
    enum process_state state = process_find_state(process);
    /* A write from here would not reach another machine's mapping, and could undo what that has written. */
    switched->elsewhere += state == PROCESS_UNKNOWN;
    if (state != PROCESS_RUNNING)
        return;
    if (trace_file_patch(&process->file, offsetof(struct file_header, paused), &paused, sizeof paused))
        switched->running++;
    else if (!switched->refused++)
        warn("cannot write to %s: %s", process->file.path, strerror(errno));
}

static int switch_recording(const struct invocation *invocation, bool paused) {
    struct runs runs;
    struct switched switched = {0};
    command_find_runs(&runs, &invocation->selection);
    for (size_t i = 0; i < runs.count; i++)
        for (size_t j = 0; j < runs.items[i]->processes.count; j++)
            switch_process(&switched, runs.items[i]->processes.items[j], paused);
    runs_free(&runs);
    if (switched.running)
        terminal_line(&invocation->terminal, STYLE_PLAIN, "Recording is %s in %s process%s.%s",
                      paused ? "paused" : "on", unit_count((int64_t)switched.running).text,
                      switched.running == 1 ? "" : "es", paused ? " Crashes and loads are still recorded." : "");
    if (switched.elsewhere)
        warn("%zu more may be running on other machines: give the same command there", switched.elsewhere);
    else if (!switched.running && !switched.refused)
        warn("%s", invocation->selection.all_runs ? "no traced process is running"
                                                  : "this run has ended (--all-runs looks at the older ones too)");
    return switched.running && !switched.refused ? 0 : EXIT_TROUBLE;
}

static int execute_pause(const struct invocation *invocation) {
    return switch_recording(invocation, true);
}

static int execute_resume(const struct invocation *invocation) {
    return switch_recording(invocation, false);
}

const struct command pause_command = {
    .name = "pause",
    .summary = "stop recording the calls of a running job",
    .operands = "[TRACE...]",
    .details = "Stops the recording of calls in the run's processes on this machine, until `gputrace resume`. The job "
               "goes on, and crashes and library loads are still recorded.",
    .flags = COMMAND_SELECTS,
    .execute = execute_pause,
};

const struct command resume_command = {
    .name = "resume",
    .summary = "record the calls of a paused job again",
    .operands = "[TRACE...]",
    .details = "Starts the recording of calls in the run's processes on this machine, after `gputrace pause` or "
               "GPUTRACE_PAUSED=1. Descriptors and allocations from the paused time stay unknown.",
    .flags = COMMAND_SELECTS,
    .execute = execute_resume,
};
