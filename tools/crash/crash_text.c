#include "tools/crash/crash_view.h"
#include "tools/render/units.h"
#include "tools/views/library_view.h"

#include <inttypes.h>

enum {
    SHORT_CALL = 200,
    MOST_OTHER_CALLS = 16,
    REGISTERS_IN_LINE = 3,
};

static void print_sentence(const struct terminal *terminal, enum style style, const struct crash *crash,
                           void (*add)(struct text *, const struct crash *)) {
    struct text text = {0};
    add(&text, crash);
    if (text.length)
        terminal_line(terminal, style, "%s", text_string(&text));
    text_free(&text);
}

static void print_opening(const struct terminal *terminal, const struct crash *crash) {
    const struct python_frame *script = crash_script_frame(crash);
    print_sentence(terminal, STYLE_ERROR, crash, crash_add_headline);
    print_sentence(terminal, STYLE_PLAIN, crash, crash_add_cause);
    const struct kept_call *call = crash_call(crash);
    for (size_t i = 0; call && i < call->suspects.count; i++)
        terminal_line(terminal, STYLE_WARNING, "Suspect: %s %s.", call->suspects.items[i].name,
                      call->suspects.items[i].reason);
    if (script)
        terminal_line(terminal, STYLE_PLAIN, "Your code: %s:%d, in %s.", script->file, script->line, script->function);
    else if (call && call->stack)
        terminal_line(terminal, STYLE_PLAIN, "Called at %s.", call->stack->site->label);
    if (call && call->layer)
        terminal_line(terminal, STYLE_PLAIN, "In %s %s.", layer_noun(call->layer), call->layer->label);
    if (crash->range)
        terminal_line(terminal, STYLE_PLAIN, "In the range %s.", crash->range);
}

static void print_arguments(const struct terminal *terminal, const struct kept_call *call) {
    size_t width = 0;
    for (size_t i = 0; i < call->arguments.count; i++)
        if (strlen(call->arguments.items[i].name) > width)
            width = strlen(call->arguments.items[i].name);
    for (size_t i = 0, next = 0; i < call->arguments.count; i++) {
        const struct kept_argument *argument = &call->arguments.items[i];
        bool is_suspect = next < call->suspects.count && call->suspects.items[next].parameter == (int)i;
        struct text line = {0};
        text_format(&line, "    %-*s  %s", (int)width, argument->name, argument->value);
        if (is_suspect) {
            text_add(&line, "  <-- ");
            text_add_escaped(&line, span_of(call->suspects.items[next++].reason));
        }
        terminal_wrap(terminal, is_suspect ? STYLE_WARNING : STYLE_PLAIN, text_span(&line), width + 6);
        text_free(&line);
    }
}

static void print_in_flight(const struct terminal *terminal, const struct crash *crash) {
    if (crash->in_flight.count)
        terminal_heading(terminal, crash->kind == CRASH_CALL ? "Call" : "Call in flight");
    for (size_t i = 0; i < crash->in_flight.count; i++) {
        const struct kept_call *call = &crash->in_flight.items[i];
        if (call->id)
            terminal_line(terminal, STYLE_PLAIN, "  %s%s (call %" PRIu64 ", thread %u, at %s s)",
                          i ? "which called " : "", call->function, call->id, call->tid,
                          unit_time(call->start_ns).text);
        else
            terminal_line(terminal, STYLE_PLAIN, "  %s (thread %u)", call->function, call->tid);
        print_arguments(terminal, call);
    }
}

/* Loses arguments from the end, but keeps the result. */
static void add_short_line(struct text *text, const char *line) {
    const char *result = strstr(line, ") = ");
    if (!result)
        result = strrchr(line, ')');
    size_t length = result ? (size_t)(result - line) : 0;
    if (length <= SHORT_CALL) {
        text_add(text, line);
        return;
    }
    text_add_span(text, (struct span){line, display_prefix((struct span){line, length}, SHORT_CALL - 1)});
    text_format(text, "…%s", result);
}

static void print_calls(const struct terminal *terminal, const char *title, const struct kept_calls *calls,
                        bool with_threads, bool in_full) {
    size_t shown = !in_full && with_threads && calls->count > MOST_OTHER_CALLS ? MOST_OTHER_CALLS : calls->count;
    if (calls->count)
        terminal_heading(terminal, title);
    for (size_t i = 0; i < shown; i++) {
        const struct kept_call *call = &calls->items[i];
        struct text line = {0};
        text_format(&line, "  %6s  ", call->id ? unit_id(call->id).text : "");
        if (with_threads)
            text_format(&line, "thread %u  %*s", call->tid, 2 * (int)call->depth, "");
        size_t indent = line.length + 2;
        if (in_full)
            text_add(&line, call->line);
        else
            add_short_line(&line, call->line);
        terminal_wrap(terminal, call->failed ? STYLE_ERROR : STYLE_PLAIN, text_span(&line), indent);
        text_free(&line);
    }
    if (shown < calls->count)
        terminal_line(terminal, STYLE_DIM, "  … %zu more (--full shows them)", calls->count - shown);
}

static void print_native_stack(const struct terminal *terminal, const struct crash *crash, bool in_full) {
    const char *reason = note_text(crash->note, FIELD(crash, no_backtrace));
    if (crash->kind == CRASH_KILLED)
        return;
    terminal_heading(terminal, "Backtrace, innermost first");
    backtrace_print(terminal, &crash->backtrace, in_full);
    if (reason)
        terminal_line(terminal, STYLE_WARNING, "  The callers are unknown: %s.", reason);
    else if (!crash->backtrace.frames.count && crash->kind == CRASH_CALL)
        terminal_line(terminal, STYLE_PLAIN,
                      "  None was taken. The first three failures of each function and status have one, and so has "
                      "the first cuInit.");
    else if (!crash->backtrace.frames.count)
        terminal_line(terminal, STYLE_PLAIN, "  The process was too damaged to take one.");
}

static void print_python_stack(const struct terminal *terminal, const struct crash *crash) {
    const struct python_frame *script = crash_script_frame(crash);
    if (crash->python.count)
        terminal_heading(terminal,
                         crash->python_is_of_main_thread
                             ? "Python stack of the main thread (the crashed thread has none), innermost first"
                             : "Python stack, innermost first");
    for (size_t i = 0; i < crash->python.count; i++) {
        const struct python_frame *frame = &crash->python.items[i];
        enum style style = frame == script ? STYLE_BOLD : STYLE_PLAIN;
        if (frame->line)
            terminal_line(terminal, style, "  %s:%d in %s", frame->file, frame->line, frame->function);
        else
            terminal_line(terminal, style, "  %s in %s", frame->file, frame->function);
    }
}

static void print_call_stack(const struct terminal *terminal, const struct crash *crash) {
    const struct stack *stack = crash->kind != CRASH_FAULT && crash_call(crash) ? crash_call(crash)->stack : NULL;
    if (stack)
        terminal_heading(terminal, "Stack of the call, innermost first");
    for (const struct stack *at = stack; at; at = at->outer) {
        struct text line = {0};
        text_format(&line, at->frame->line ? "%s:%d" : "%s", at->frame->file, at->frame->line);
        terminal_line(terminal, at->frame == stack->site ? STYLE_BOLD : STYLE_PLAIN, "  %s in %s", text_string(&line),
                      or_unknown(at->frame->function));
        text_free(&line);
    }
}

static void print_registers(const struct terminal *terminal, const struct note *note) {
    struct text line = {0};
    const char *field = note_text(note, FIELD(crash, register));
    if (field)
        terminal_heading(terminal, "Registers");
    for (size_t i = 1; field; i++) {
        struct span value = span_of(field), name = span_cut(&value, ' ');
        text_format(&line, "  %-4.*s 0x%016" PRIx64, (int)name.length, name.text, (uint64_t)span_number(value));
        field = note_next(note, FIELD(crash, register), field);
        if (!field || i % REGISTERS_IN_LINE == 0) {
            terminal_line(terminal, STYLE_PLAIN, "%s", text_string(&line));
            line.length = 0;
        }
    }
    text_free(&line);
}

static void print_machine(const struct terminal *terminal, const struct crash *crash, bool in_full) {
    terminal_heading(terminal, "Devices and libraries");
    for (size_t i = 0; i < crash->devices.count; i++) {
        const struct note *device = crash->devices.items[i];
        terminal_line(terminal, STYLE_PLAIN, "  Device %s: %s, compute capability %s.%s, %s",
                      or_unknown(note_digits(device, FIELD(device, index))),
                      or_unknown(note_text(device, FIELD(device, name))),
                      or_unknown(note_digits(device, FIELD(device, major))),
                      or_unknown(note_digits(device, FIELD(device, minor))),
                      unit_bytes(note_number(device, FIELD(device, memory), -1)).text);
    }
    if (!crash->devices.count)
        terminal_line(terminal, STYLE_PLAIN, "  No device is known: the process did not initialise one.");
    if (crash->driver_version >= 0)
        terminal_line(terminal, STYLE_PLAIN, "  The driver supports CUDA %s.",
                      unit_cuda_version(crash->driver_version).text);
    libraries_print_loaded(terminal, &crash->libraries, !in_full);
}

void crash_print(const struct terminal *terminal, const struct crash *crash, bool in_full) {
    bool is_killed = crash->kind == CRASH_KILLED;
    print_opening(terminal, crash);
    print_in_flight(terminal, crash);
    print_call_stack(terminal, crash);
    print_native_stack(terminal, crash, in_full);
    print_python_stack(terminal, crash);
    print_calls(terminal, is_killed ? "Calls in flight" : "Calls in flight in other threads", &crash->others, true,
                in_full);
    print_calls(terminal, is_killed ? "Last calls" : "Last calls of this thread", &crash->recent, is_killed, in_full);
    if (in_full)
        print_registers(terminal, crash->note);
    print_machine(terminal, crash, in_full);
}
