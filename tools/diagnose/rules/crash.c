/* crash and crash-at-exit: a fatal signal in a GPU call or library. */
#include "common/gpu_library.h"
#include "tools/crash/crash_view.h"
#include "tools/crash/facts.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/shell.h"
#include "tools/repro/repro.h"

enum {
    FRAMES_LISTED = 6,
    NAME_WIDTH = 100,
};

/* The innermost GPU library on the stack, or NULL. */
static const char *gpu_module(const struct backtrace *backtrace) {
    for (size_t i = 0; i < backtrace->frames.count; i++)
        if (backtrace->frames.items[i].module && gpu_library_is_known(backtrace->frames.items[i].module))
            return backtrace->frames.items[i].module;
    return NULL;
}

static void describe(struct inquiry *inquiry, struct finding *finding, const struct crash *crash) {
    struct text text = {0};
    crash_add_cause(&text, crash);
    if (text.length)
        finding_evidence(finding, "%s", text_string(&text));
    text.length = 0;
    if (!inquiry->fatal_function)
        crash_add_lost_calls(&text, inquiry->process);
    if (text.length)
        finding_evidence(finding, "%s", text_string(&text));
    finding_quote(finding, &inquiry->fatal_call);
    if (inquiry->fatal_call.layer)
        finding_evidence(finding, "The call is part of %s.", inquiry->fatal_call.layer->label);
    if (inquiry->fatal_range)
        finding_evidence(finding, "It is in the range %s.", inquiry->fatal_range);
    for (size_t i = 0; i < inquiry->fatal_suspects.count; i++)
        finding_evidence(finding, "Its %s %s.", inquiry->fatal_suspects.items[i].name,
                         inquiry->fatal_suspects.items[i].reason);
    if (gpu_module(&crash->backtrace))
        finding_evidence(finding, "The library is %s.", gpu_module(&crash->backtrace));
    if (crash->backtrace.frames.count)
        finding_evidence(finding, "The stack, innermost first:");
    for (size_t i = 0; i < crash->backtrace.frames.count && i < FRAMES_LISTED; i++) {
        text.length = 0;
        frame_add_text(&text, &crash->backtrace.frames.items[i], NAME_WIDTH);
        finding_evidence(finding, "  #%zu %s", i, text_string(&text));
    }
    const struct python_frame *line = crash_script_frame(crash);
    if (line)
        finding_evidence(finding, "Python was at %s:%d, in %s.", or_unknown(line->file), line->line,
                         or_unknown(line->function));
    text_free(&text);
}

static void report(struct inquiry *inquiry, const struct crash *crash, const char *place) {
    bool at_exit = note_number(crash->note, FIELD(crash, exiting), 0), has_cause = inquiry_has_error(inquiry);
    struct finding *finding = inquiry_report(inquiry, at_exit ? FINDING_CRASH_AT_EXIT : FINDING_CRASH, SEVERITY_ERROR);
    finding_title(finding, "The program died of %s in %s%s.", unit_signal(crash->signal).text, place,
                  at_exit ? " while it was exiting" : "");
    finding->time_ns = crash->time_ns;
    finding->site = sites_of_crash(&inquiry->process->catalog);
    describe(inquiry, finding, crash);
    if (at_exit)
        finding_advice(finding,
                       "Its work was done by then. Destroy GPU objects and join the threads that use them before "
                       "main returns, not in static destructors or atexit handlers. For the whole stack:");
    else if (has_cause)
        finding_advice(finding, "Deal with the cause above first. For the whole stack:");
    else
        finding_advice(finding, "For the whole stack and the calls before it:");
    finding_command(finding, "gputrace crash %s", trace_operand(inquiry));
    if (at_exit || !inquiry->fatal_function || !repro_is_possible(inquiry->process->run, inquiry->fatal_call.id))
        return;
    finding_advice(finding, "For a small program that makes the same call:");
    finding_command(finding, "gputrace repro %s > repro.c", trace_operand(inquiry));
}

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    (void)state, (void)run_state;
    if (!inquiry_own_crash(inquiry))
        return;
    struct symbols symbols = {0};
    struct crash *crash = crash_new(inquiry->process, CRASH_FAULT);
    crash_add_note(crash, &symbols, inquiry_own_crash(inquiry));
    const char *module = gpu_module(&crash->backtrace);
    if (inquiry->fatal_function || module)
        report(inquiry, crash, inquiry->fatal_function ? inquiry->fatal_function->name : path_base(module));
    crash_free(crash);
    symbols_free(&symbols);
}

const struct rule crash_rule = {.conclude = conclude};
