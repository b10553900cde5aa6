#include "tools/base/message.h"
#include "tools/base/shell_words.h"
#include "tools/commands/command.h"
#include "tools/crash/crash_view.h"
#include "tools/render/alike.h"
#include "tools/render/units.h"
#include "tools/repro/repro.h"
#include "tools/views/process_view.h"

#include <inttypes.h>

enum {
    FULL_REPORTS = 2,
    MOST_HEADLINES = 20,
    MOST_RECENT_CALLS = 10000,
};

static int64_t chosen_call = -1, recent_calls;
static bool in_full;

static bool has_failing_status(const struct run *run) {
    for (size_t i = 0; i < run->processes.count; i++) {
        const struct process *process = run->processes.items[i];
        if (process->state == PROCESS_EXITED && process->file.header.ending_code)
            return true;
    }
    return false;
}

static void print_no_crash(const struct terminal *terminal, const struct run *run) {
    struct text text = {0};
    if (run->processes.count == 1) {
        process_add_command(&text, run->processes.items[0]);
        text_add(&text, " ");
        process_add_ending(&text, run->processes.items[0]);
    } else {
        text_format(&text, "this run has %zu processes", run->processes.count);
    }
    terminal_line(terminal, STYLE_PLAIN, "No crash is recorded%s: %s.",
                  run->processes.items[0]->window.is_set ? " in this window" : "", text_string(&text));
    run_print_unknown_endings(terminal, run);
    if (has_failing_status(run))
        terminal_line(terminal, STYLE_PLAIN, "For a failed call or a device fault, run `gputrace diagnose`.");
    text_free(&text);
}

/* Ids count within what was read, so the command names the same traces. */
static void print_next_step(const struct invocation *invocation, const struct crash *crash) {
    const struct kept_call *call = crash_call(crash);
    struct text traces = {0};
    if (!call || invocation->selection.all_runs || !repro_is_possible(crash->process->run, call->id))
        return;
    for (size_t i = 0; i < invocation->selection.path_count; i++) {
        char *word = shell_quote_path(invocation->selection.paths[i]);
        text_format(&traces, " %s", word);
        free(word);
    }
    struct terminal unwrapped = terminal_unwrapped(&invocation->terminal);
    terminal_blank(&unwrapped);
    terminal_line(&unwrapped, STYLE_DIM,
                  "For a C program that makes this call again: gputrace repro --call %" PRIu64 "%s", call->id,
                  text_string(&traces));
    text_free(&traces);
}

static void print_others(const struct terminal *terminal, struct crash *const *crashes, size_t count) {
    struct alike alike = {0};
    for (size_t i = 0; i < count; i++) {
        const struct crash *crash = crashes[i];
        alike_add(&alike, crash->process->rank, crash->kind == CRASH_FAULT);
        alike_add_fact(&alike, span_of(unit_signal(crash->signal).text));
        alike_add_fact(&alike, span_of(crash_call(crash) ? crash_call(crash)->function : ""));
        alike_add_fact(&alike, span_of(crash->others.count ? "other calls" : ""));
    }
    alike_finish(&alike, MOST_HEADLINES);
    terminal_heading(terminal, "Other processes that died (--full shows their reports)");
    for (size_t i = 0; i < alike.groups.count; i++) {
        struct text text = {0};
        alike_add_lead(&text, &alike.groups.items[i]);
        crash_add_headline(&text, crashes[alike.groups.items[i].shown->index]);
        terminal_line(terminal, STYLE_PLAIN, "  %s", text_string(&text));
        text_free(&text);
    }
    alike_print_rest(terminal, &alike);
    alike_free(&alike);
}

/* When one rank crashes, the launcher kills the others, and their reports would bury the one that matters. */
static void print_crashes(const struct invocation *invocation, const struct crashes *crashes) {
    const struct terminal *terminal = &invocation->terminal;
    struct crash *const *all = crashes->all.items;
    size_t shown = 0, count = crashes->all.count;
    for (; shown < count && (in_full || (shown < FULL_REPORTS && all[shown]->kind == all[0]->kind)); shown++) {
        if (shown)
            terminal_blank(terminal);
        crash_print(terminal, all[shown], in_full);
        print_next_step(invocation, all[shown]);
    }
    if (shown < count)
        print_others(terminal, all + shown, count - shown);
}

static int show_crash(const struct invocation *invocation, const struct run *run) {
    struct crashes crashes = {.recent_calls =
                                  (size_t)(recent_calls < MOST_RECENT_CALLS ? recent_calls : MOST_RECENT_CALLS)};
    struct json json = {0};
    if (chosen_call < 0)
        crashes_read(&crashes, run);
    else if (!crashes_read_call(&crashes, run, (uint64_t)chosen_call))
        fail("this run has no call %" PRId64 ": `gputrace calls` lists the ids", chosen_call);
    for (size_t i = 0; invocation->json && i < crashes.all.count; i++) {
        crash_write(&json, NULL, crashes.all.items[i]);
        json_print_line(&json, stdout);
    }
    if (!invocation->json && crashes.all.count)
        print_crashes(invocation, &crashes);
    else if (!invocation->json)
        print_no_crash(&invocation->terminal, run);
    json_free(&json);
    crashes_free(&crashes);
    return 0;
}

static const struct option options[] = {
    {"call", 0, OPTION_NUMBER, &chosen_call, "ID", "report on this call instead, with its backtrace if it failed"},
    {"last", 'n', OPTION_NUMBER, &recent_calls, "N", "how many earlier calls to show (default 8)"},
    {"full", 0, OPTION_FLAG, &in_full, NULL, "every process and frame, whole names, and the registers"},
    {0},
};

const struct command crash_command = {
    .name = "crash",
    .summary = "the signal, the call in flight, the backtrace and the Python stack of a process that died",
    .operands = "[TRACE...]",
    .details = "Shows the call that a process died in, with its descriptors decoded and suspect arguments marked, then "
               "the native and Python stacks, the calls before it and in other threads, and the versions.\n"
               "Symbols come from the files on this machine, and only from those with the traced build id. For a "
               "process that was killed from outside it shows the calls in flight.",
    .flags = COMMAND_JSON | COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .show = show_crash,
};
