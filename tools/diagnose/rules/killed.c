/* killed: a signal ended a process, and no other finding says why. */
#include "tools/crash/crash_view.h"
#include "tools/crash/facts.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/shell.h"
#include "tools/trace/fate.h"

#include <signal.h>

static const struct {
    int signal;
    const char *advice;
} usual_senders[] = {
    {SIGKILL,
     "SIGKILL comes from a scheduler at a limit, from docker stop or kill -9, or from the kernel when RAM runs "
     "out. Read the scheduler's log, and the kernel's:"},
    {SIGTERM, "SIGTERM comes from a scheduler at a time limit or to make room, from timeout or docker stop, or from a "
              "user. Read the scheduler's log, and save a checkpoint when the signal comes."},
    {SIGHUP, "SIGHUP comes when the terminal or the ssh connection closes. Start the job under nohup or tmux."},
    {SIGINT, "SIGINT is usually Ctrl-C. If that was meant, there is nothing to fix."},
    {SIGPIPE, "SIGPIPE comes when whatever reads the program's output has gone, as head does."},
    {SIGXCPU, "SIGXCPU comes at the limit on processor time. Raise ulimit -t."},
    {SIGXFSZ, "SIGXFSZ comes at the limit on a file's size. Raise ulimit -f."},
};

static void describe(struct inquiry *inquiry, struct finding *finding) {
    const struct process *process = inquiry->process;
    struct symbols symbols = {0};
    struct text cause = {0};
    struct crash *crash = crash_new(process, process->catalog.crash ? CRASH_FAULT : CRASH_KILLED);
    crash_add_note(crash, &symbols, process->catalog.crash);
    crash_add_cause(&cause, crash);
    if (cause.length)
        finding_evidence(finding, "%s", text_string(&cause));
    const struct python_frame *line = crash_script_frame(crash);
    if (line)
        finding_evidence(finding, "Python was at %s:%d, in %s.", line->file, line->line, line->function);
    finding_evidence(
        finding, "It had run for %s, and made %s GPU call%s.", unit_duration(process->end_ns - process->start_ns).text,
        unit_count((int64_t)inquiry->pass->result->counts.calls).text, plural(inquiry->pass->result->counts.calls));
    if (process_was_survived(process))
        finding_evidence(finding, "The process that started it went on, and exited with status 0.");
    text_free(&cause);
    crash_free(crash);
    symbols_free(&symbols);
}

static void advise(struct inquiry *inquiry, struct finding *finding, int signal) {
    for (size_t i = 0; i < COUNT_OF(usual_senders); i++)
        if (usual_senders[i].signal == signal)
            finding_advice(finding, "%s", usual_senders[i].advice);
    if (signal == SIGKILL)
        finding_command(finding, "sudo dmesg -T | grep -i 'killed process'");
    finding_advice(finding, "For what it was doing:");
    finding_command(finding, "gputrace crash %s", trace_operand(inquiry));
}

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    (void)state, (void)run_state;
    const struct process *process = inquiry->process;
    int signal = process->file.header.ending_code;
    if (process->state != PROCESS_SIGNALLED || process->file.header.ended_by_parent ||
        process_fate(process) == FATE_DISMISSED)
        return;
    enum severity severity = signal == SIGINT                ? SEVERITY_NOTE
                             : process_was_survived(process) ? SEVERITY_WARNING
                                                             : SEVERITY_ERROR;
    struct finding *finding = inquiry_report(inquiry, FINDING_KILLED, severity);
    finding_title(finding, "The process %s %s, and no GPU call in the trace explains it.",
                  inquiry_own_crash(inquiry) ? "died of" : "was killed by", unit_signal(signal).text);
    finding->time_ns = process->end_ns;
    finding->site = sites_of_crash(&process->catalog);
    describe(inquiry, finding);
    advise(inquiry, finding, signal);
}

/* A hang is one finding for the whole run. A failed call may make a program abort, but brings no signal from outside.
 */
static bool explains(const struct finding *cause, const struct process *process) {
    if (cause->severity != SEVERITY_ERROR || cause->is_withdrawn || cause->kind == FINDING_KILLED)
        return false;
    bool is_fatal = cause->kind == FINDING_HOST_OUT_OF_MEMORY || cause->kind == FINDING_CRASH ||
                    cause->kind == FINDING_CRASH_AT_EXIT;
    return cause->kind == FINDING_HANG || (cause->process == process && (is_fatal || process->file.header.crash_size));
}

static void conclude_run(void *run_state, const struct analysis *analysis, struct findings *findings) {
    (void)run_state, (void)analysis;
    for (size_t i = 0; i < findings->all.count; i++) {
        struct finding *finding = findings->all.items[i];
        for (size_t j = 0; finding->kind == FINDING_KILLED && !finding->is_withdrawn && j < findings->all.count; j++)
            finding->is_withdrawn = explains(findings->all.items[j], finding->process);
    }
}

const struct rule killed_rule = {.conclude = conclude, .conclude_run = conclude_run};
