/* The sentences that say what happened. */
#include "tools/crash/crash_view.h"
#include "tools/render/units.h"
#include "tools/trace/fate.h"
#include "tools/views/process_view.h"

#include <inttypes.h>
#include <signal.h>

enum {
    NULL_PAGE = 4096
};

static void add_process(struct text *text, const struct process *process) {
    process_add_command(text, process);
    if (process->rank != NO_RANK)
        text_format(text, " (rank %d, pid %u)", process->rank, process->pid);
    else
        text_format(text, " (pid %u)", process->pid);
}

/* The kernel calls no handler for a fault whose signal is blocked, and only `gputrace run` learns of it. */
static bool is_unseen_fault(const struct crash *crash) {
    int signal = crash->signal;
    return crash->kind == CRASH_KILLED &&
           (signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL || signal == SIGABRT);
}

static void add_no_call(struct text *text, const struct crash *crash) {
    bool has_gaps = process_may_lack(crash->process, CALLS_ANY);
    if (crash->process->file.header.lost_calls) {
        text_add(text, ". ");
        crash_add_lost_calls(text, crash->process);
    } else if (crash->kind == CRASH_KILLED) {
        text_add(text, has_gaps ? ", with no recorded call in flight." : ", with no call in flight.");
    } else {
        text_add(text, has_gaps ? " outside any recorded call." : " outside any GPU call.");
    }
}

void crash_add_headline(struct text *text, const struct crash *crash) {
    const struct kept_call *call = crash_call(crash);
    if (crash->kind == CRASH_CALL && call) {
        text_format(text, "Call %" PRIu64 " of ", call->id);
        add_process(text, crash->process);
        text_format(text, ": %s", call->function);
        if (call->status)
            text_format(text, " %s %s", call->failed ? "failed with" : "returned", call->status);
        text_add(text, ".");
        return;
    }
    add_process(text, crash->process);
    if (crash->kind == CRASH_FAULT || is_unseen_fault(crash)) {
        text_format(text, " %s %s", crash->process->state == PROCESS_EXITED ? "exited after" : "died of",
                    unit_signal(crash->signal).text);
    } else if (crash->signal && process_fate(crash->process) != FATE_DISMISSED) {
        text_format(text, " was killed from outside by %s", unit_signal(crash->signal).text);
    } else {
        text_add_char(text, ' ');
        process_add_ending(text, crash->process);
    }
    if (call)
        text_format(text, "%s in %s.", crash->kind == CRASH_KILLED ? ", while" : "", call->function);
    else if (crash->kind == CRASH_KILLED && crash->others.count)
        text_add(text, ", with several calls in flight.");
    else
        add_no_call(text, crash);
}

void crash_add_lost_calls(struct text *text, const struct process *process) {
    uint64_t lost = process->file.header.lost_calls;
    if (lost)
        text_format(text, "The trace lost %s call%s, so whether one was in flight is unknown.",
                    unit_count((int64_t)lost).text, plural(lost));
}

static void add_bad_access(struct text *text, const struct note *note, int64_t code) {
    uint64_t address = (uint64_t)note_number(note, FIELD(crash, address), 0);
    if (note_number(note, FIELD(crash, stack_overflow), 0))
        text_add(text, "The stack overflowed.");
    else if (!note_digits(note, FIELD(crash, address)))
        text_add(text, "The processor refused an access without naming the address, as it does for a garbage pointer.");
    else if (address < NULL_PAGE)
        text_format(text, "A NULL pointer was used, at address 0x%" PRIx64 ".", address);
    else
        text_format(text, "Address 0x%" PRIx64 " %s.", address,
                    code == SEGV_MAPERR ? "is not mapped" : "does not allow that access");
}

static void add_fault(struct text *text, const struct crash *crash) {
    const struct note *note = crash->note;
    int64_t code = note_number(note, FIELD(crash, code), 0), sender = note_number(note, FIELD(crash, sender), -1);
    if (sender == crash->process->pid)
        text_add(text,
                 crash->signal == SIGABRT ? "The process aborted itself." : "The process raised the signal itself.");
    else if (sender > 0)
        text_format(text, "Process %" PRId64 " sent the signal.", sender);
    else if (sender == 0)
        text_add(text, "Another process sent the signal.");
    else if (crash->signal == SIGSEGV)
        add_bad_access(text, note, code);
    else if (crash->signal == SIGBUS && code == BUS_ADRERR)
        text_format(text,
                    "Address 0x%" PRIx64 " has nothing behind it, as when a mapped file shrinks or /dev/shm is full.",
                    (uint64_t)note_number(note, FIELD(crash, address), 0));
    else if (crash->signal == SIGFPE)
        text_add(text, code == FPE_INTDIV ? "An integer was divided by zero." : "An arithmetic operation trapped.");
    else if (crash->signal == SIGILL)
        text_add(text, "The processor met an instruction that it cannot run.");
}

void crash_add_cause(struct text *text, const struct crash *crash) {
    size_t start = text->length;
    if (crash->kind == CRASH_KILLED && !crash->signal)
        text_add(text, "Nothing recorded how: a signal leaves no record, and neither does an exit that bypasses libc, "
                       "as Go's does. `gputrace run` tells them apart.");
    if (is_unseen_fault(crash))
        text_add(text,
                 "There is no backtrace, because the signal was blocked or ignored, or a handler itself faulted.");
    if (crash->kind == CRASH_FAULT)
        add_fault(text, crash);
    if (note_number(crash->note, FIELD(crash, exiting), 0))
        text_format(text, "%sThe process was already exiting.", text->length > start ? " " : "");
}
