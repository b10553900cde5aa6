#include "tools/views/process_view.h"

#include "common/gpu_library.h"
#include "tools/analysis/window.h"
#include "tools/base/message.h"
#include "tools/render/units.h"
#include "tools/state/dropped.h"
#include "tools/trace/fate.h"

enum {
    MAX_COMMAND = 200,
    MAX_PROCESSES_WITH_CAVEATS = 4
};

void process_add_command(struct text *text, const struct process *process) {
    const char *argument = note_text(process->identity, FIELD(process, arg));
    size_t until = text->length + MAX_COMMAND;
    text_format(text, "%.*s", MAX_COMMAND, path_base(argument ? argument : process->program));
    while (argument && (argument = note_next(process->identity, FIELD(process, arg), argument))) {
        if (text->length + strlen(argument) > until || strchr(argument, '\n')) {
            text_add(text, " …");
            return;
        }
        text_format(text, " %s", argument);
    }
}

void process_add_ending(struct text *text, const struct process *process) {
    static const char *const words[] = {
        [PROCESS_UNKNOWN] = "recorded no ending", [PROCESS_RUNNING] = "is running",
        [PROCESS_REPLACED] = "called exec",       [PROCESS_VANISHED] = "ended in an unknown way",
        [PROCESS_IMPORTED] = "was recorded",
    };
    int code = process->file.header.ending_code;
    if (process->state == PROCESS_EXITED)
        text_format(text, "exited with status %d", code);
    else if (process->state == PROCESS_SIGNALLED && process_fate(process) == FATE_DISMISSED)
        text_format(text, "was ended %swith %s", process->file.header.ended_by_parent ? "by its parent " : "",
                    unit_signal(code).text);
    else if (process->state == PROCESS_SIGNALLED)
        text_format(text, "died of %s", unit_signal(code).text);
    else
        text_add(text, process->is_suspended ? "is suspended" : words[process->state]);
}

void run_print_unknown_endings(const struct terminal *terminal, const struct run *run) {
    size_t gone = 0, unseen = 0, suspended = 0;
    for (size_t i = 0; i < run->processes.count; i++) {
        const struct process *process = run->processes.items[i];
        gone += process->state == PROCESS_VANISHED && process_fate(process) != FATE_DISMISSED;
        unseen += process->state == PROCESS_UNKNOWN;
        suspended += process->is_suspended;
    }
    if (suspended)
        terminal_line(terminal, STYLE_PLAIN, "%zu process%s suspended. The time since then does not count.", suspended,
                      suspended == 1 ? " is" : "es are");
    if (gone)
        terminal_line(terminal, STYLE_PLAIN,
                      "How %zu process%s ended is unknown: a signal leaves no record, and neither does an exit that "
                      "bypasses libc, as Go's does. `gputrace run` tells them apart.",
                      gone, gone == 1 ? "" : "es");
    if (unseen)
        terminal_line(terminal, STYLE_PLAIN,
                      "A process on another machine recorded no ending, and may still be running. "
                      "`gputrace calls --failed` shows the calls in flight.");
}

struct listener {
    void (*take)(void *context, const char *sentence);
    void *context;
    const struct process *process;
    bool was_told;
};

__attribute__((format(printf, 2, 3))) static void tell(struct listener *listener, const char *format, ...) {
    struct text sentence = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format(&sentence, "%s: ", path_base(listener->process->file.path));
    text_format_list(&sentence, format, arguments);
    va_end(arguments);
    if (listener->take)
        listener->take(listener->context, text_string(&sentence));
    listener->was_told = true;
    text_free(&sentence);
}

static void tell_of_bounds(struct listener *listener, uint32_t bounds) {
    static const char *const tables[] = {"kinds of call", "stacks",      "kernel names",
                                         "descriptors",   "allocations", "layers"};
    struct text list = {0};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (bounds >> i & 1)
            text_format(&list, "%s%s",
                        !list.length                                                   ? ""
                        : bounds >> (i + 1) & ((1U << (COUNT_OF(tables) - i - 1)) - 1) ? ", "
                                                                                       : " and ",
                        tables[i]);
    tell(listener, "it had more %s than the trace has room for, so later ones are merged or unknown; the totals hold",
         list.length ? text_string(&list) : "entries");
    text_free(&list);
}

static void tell_of_losses(struct listener *listener, const struct process *process) {
    const struct file_header *header = &process->file.header;
    if (header->dropped_calls && (window_holds_dropped(process) || window_cuts_dropped(process)))
        tell(listener, "the size cap dropped %s calls between %s s and %s s; %s",
             unit_count((int64_t)header->dropped_calls).text, unit_time(dropped_period(process).start_ns).text,
             unit_time(dropped_period(process).end_ns).text,
             window_cuts_dropped(process)          ? "their sums cannot be split, so this window lacks them"
             : process_lacks_dropped_work(process) ? "the totals per function include them"
                                                   : "the totals include them");
    if (trace_file_has(&process->file, QUIRK_RESTATES_IN_PART))
        tell(listener, "some descriptors and allocations from the dropped part are unknown");
    if (header->bounds)
        tell_of_bounds(listener, header->bounds);
    if (header->write_errno)
        tell(listener, "the file stopped growing: %s", strerror((int)header->write_errno));
    if (header->lost_calls)
        tell(listener, "%s calls were lost, and are in no total", unit_count((int64_t)header->lost_calls).text);
    if (header->lost_notes)
        tell(listener, "%s notes on libraries, functions or kernels were lost",
             unit_count((int64_t)header->lost_notes).text);
    if (process->warning && (header->dropped_calls || header->lost_calls))
        tell(listener, "the tracer warned: %s", process->warning);
    if (header->lost_activities)
        tell(listener, "%s device timings were lost", unit_count((int64_t)header->lost_activities).text);
}

static void tell_of_process(struct listener *listener, const struct process *process) {
    const struct damage *damage = &process->file.damage;
    if (damage->truncated)
        tell(listener, "the file is truncated; what is intact is shown");
    if (damage->corrupt && process->state == PROCESS_RUNNING)
        tell(listener, "parts are damaged, or were overwritten during the reading; what is intact is shown");
    else if (damage->corrupt)
        tell(listener, "parts are damaged; what is intact is shown");
    if (damage->header)
        tell(listener, "the header is damaged, so the pid and the times may be wrong");
    if (damage->over_limits)
        tell(listener, "parts exceed the reader's limits, and were skipped");
    if (note_number(process->identity, FIELD(process, cut_short), 0))
        tell(listener, "the recording was cut short, so calls or kernels may be missing; what is intact is shown");
    if (note_number(process->identity, FIELD(process, skipped), 0) > 0)
        tell(listener, "%s of its events had no usable times or were malformed, and are left out",
             unit_count(note_number(process->identity, FIELD(process, skipped), 0)).text);
    tell_of_losses(listener, process);
    if (process->blindness)
        tell(listener, "the tracer does not see %s", process->blindness);
    if (process->was_paused)
        tell(listener, "recording was paused, and the calls of that time are missing");
    if (note_number(process->identity, FIELD(process, filtered), 0))
        tell(listener, "GPUTRACE_INCLUDE or GPUTRACE_EXCLUDE left functions out");
}

/* Once for the run, since its files were recorded alike. */
static char *describe_recording(const struct note *identity) {
    const char *places = note_text(identity, FIELD(process, places));
    struct text text = {0};
    text_format(&text, "%.40s recorded this. A profiler slows its host%s, so the GPU may idle less without it",
                note_text(identity, FIELD(process, recorder)), places ? ", most of all when it takes stacks" : "");
    for (const char *lack = note_text(identity, FIELD(process, lacks)), *lead = ". Unknown here: "; lack; lead = ", ") {
        text_format(&text, "%s%.40s", lead, lack);
        lack = note_next(identity, FIELD(process, lacks), lack);
    }
    if (places && !strcmp(places, "functions"))
        text_add(&text, ". A line stands for its whole function");
    return text_take(&text);
}

void run_caveats(const struct run *run, void (*take)(void *context, const char *sentence), void *context) {
    size_t affected = 0;
    if (note_text(run->processes.items[0]->identity, FIELD(process, recorder))) {
        char *sentence = describe_recording(run->processes.items[0]->identity);
        take(context, sentence);
        free(sentence);
    }
    for (size_t i = 0; i < run->processes.count; i++) {
        struct listener listener = {affected < MAX_PROCESSES_WITH_CAVEATS ? take : NULL, context,
                                    run->processes.items[i], false};
        tell_of_process(&listener, listener.process);
        affected += listener.was_told;
    }
    if (affected > MAX_PROCESSES_WITH_CAVEATS) {
        char *sentence = string_format("%zu more traces are incomplete", affected - MAX_PROCESSES_WITH_CAVEATS);
        take(context, sentence);
        free(sentence);
    }
}

static void warn_of(void *context, const char *sentence) {
    (void)context;
    warn("%s", sentence);
}

void run_warn_of_caveats(const struct run *run) {
    run_caveats(run, warn_of, NULL);
}
