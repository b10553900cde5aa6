/* host-out-of-memory: the kernel killed a process, which users take for a fault of the GPU. */
#include "tools/diagnose/rule.h"
#include "tools/trace/fate.h"

#include <signal.h>

enum {
    PERCENT_AT_THE_LIMIT = 90
};

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    (void)state, (void)run_state;
    const struct process *process = inquiry->process;
    const struct file_header *header = &process->file.header;
    bool is_unknown = process->state == PROCESS_VANISHED || process->state == PROCESS_UNKNOWN;
    bool was_killed = (is_unknown || (process->state == PROCESS_SIGNALLED && header->ending_code == SIGKILL)) &&
                      !header->ended_by_parent && (header->oom_kills || process_fate(process) != FATE_DISMISSED);
    bool at_limit =
        header->host_memory_limit && header->host_memory_used >= header->host_memory_limit / 100 * PERCENT_AT_THE_LIMIT;
    if (!header->oom_kills && !(was_killed && at_limit))
        return;
    /* Others may share the cgroup, so a kill says little about a process that came to a good end. */
    struct finding *finding =
        inquiry_report(inquiry, FINDING_HOST_OUT_OF_MEMORY,
                       was_killed || inquiry_process_failed(inquiry) ? SEVERITY_ERROR : SEVERITY_NOTE);
    if (was_killed)
        finding_title(finding, "The process was %skilled because the host ran out of memory: RAM, not the GPU's.",
                      header->oom_kills ? "" : "likely ");
    else
        finding_title(finding, "The host ran out of RAM, and the kernel killed another process, likely a worker.");
    if (is_unknown && !header->oom_kills)
        finding_evidence(finding, "It recorded no ending, so this is a guess from its use of memory.");
    if (header->host_memory_limit)
        finding_evidence(finding, "When last measured, %s were in use of a limit of %s.",
                         unit_bytes((int64_t)header->host_memory_used).text,
                         unit_bytes((int64_t)header->host_memory_limit).text);
    if (header->oom_kills)
        finding_evidence(finding, "The OOM-kill count of %s rose by %s.",
                         or_unknown(note_text(process->identity, FIELD(process, cgroup))),
                         unit_count((int64_t)header->oom_kills).text);
    finding_advice(finding,
                   "Ask for more memory (docker run --memory, sbatch --mem), or use fewer data-loader workers. "
                   "The kernel's log names whom it killed:");
    finding_command(finding, "sudo dmesg -T | grep -i 'killed process'");
}

const struct rule host_memory_rule = {.conclude = conclude};
