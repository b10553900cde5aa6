#include "tools/repro/repro.h"

#include "tools/base/message.h"
#include "tools/commands/command.h"
#include "tools/crash/crash_view.h"

static int64_t chosen_call = -1;
static bool timed;

static uint64_t find_crashing_call(const struct run *run) {
    struct crashes crashes = {0};
    struct text headline = {0};
    crashes_read(&crashes, run);
    if (!crashes.all.count)
        fail("nothing crashed in this %s: choose a call with --call ID, from `gputrace calls --failed` or `gputrace "
             "calls`",
             run->processes.items[0]->window.is_set ? "part of the run" : "run");
    const struct crash *first = crashes.all.items[0];
    if (!crash_call(first)) {
        crash_add_headline(&headline, first);
        fail("%s Choose a call with --call ID.", text_string(&headline));
    }
    uint64_t id = crash_call(first)->id;
    crashes_free(&crashes);
    return id;
}

static int write_repro(const struct invocation *invocation) {
    struct runs runs;
    struct text source = {0};
    command_find_runs(&runs, &invocation->selection);
    if (runs.count != 1)
        fail("these traces are of %zu runs, and a program is made from one", runs.count);
    stretch_apply(&invocation->stretch, runs.items[0]);
    uint64_t id = chosen_call < 0 ? find_crashing_call(runs.items[0]) : (uint64_t)chosen_call;
    char *problem = repro_write(&source, runs.items[0], id, timed);
    if (problem)
        warn("%s", problem);
    fputs(text_string(&source), stdout);
    int status = problem ? EXIT_TROUBLE : 0;
    free(problem);
    text_free(&source);
    runs_free(&runs);
    return status;
}

static const struct option options[] = {
    {"call", 0, OPTION_NUMBER, &chosen_call, "ID", "this call instead, by its id in `gputrace calls`"},
    {"time", 0, OPTION_FLAG, &timed, NULL, "add a loop that times the call"},
    {0},
};

const struct command repro_command = {
    .name = "repro",
    .summary = "a stand-alone C program that makes the crashing call, or any other, again",
    .operands = "[TRACE...]",
    .details = "Writes the program on standard output: `gputrace repro > repro.c`. Its opening comment has the build "
               "command and the traced versions. It needs only CUDA's own headers and libraries, and holds only the "
               "calls that the chosen one depends on.\n"
               "Tensor contents are not captured. Where no faithful program can be made, as for a kernel launch, it "
               "gives the reason and exits with status 2.",
    .flags = COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .execute = write_repro,
};
