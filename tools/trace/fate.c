#include "tools/trace/fate.h"

#include <signal.h>

static int64_t recorded_end_ns(const struct process *process) {
    const struct file_header *header = &process->file.header;
    uint64_t end = header->ending_monotonic_ns ? header->ending_monotonic_ns : header->latest.monotonic_ns;
    return process->start_ns + time_clamp((int64_t)(end - header->start.monotonic_ns));
}

bool process_was_survived(const struct process *process) {
    for (const struct process *ancestor = process->parent; ancestor; ancestor = ancestor->parent)
        if (ancestor->file.header.ending == ENDING_EXIT && !ancestor->file.header.ending_code &&
            recorded_end_ns(ancestor) >= recorded_end_ns(process))
            return true;
    return false;
}

static bool has_failed(const struct process *process) {
    const struct file_header *header = &process->file.header;
    return header->ending == ENDING_SIGNAL ? !header->ended_by_parent
           : header->ending == ENDING_EXIT ? header->ending_code != 0
                                           : header->crash_size != 0;
}

/* A launcher ends all ranks once one has failed. */
static bool follows_a_failed_rank(const struct process *process) {
    for (size_t i = 0; process->rank != NO_RANK && i < process->run->all.count; i++) {
        const struct process *other = process->run->all.items[i];
        if (other->rank != NO_RANK && other->rank != process->rank && has_failed(other) &&
            recorded_end_ns(other) < recorded_end_ns(process) && !process_was_survived(other))
            return true;
    }
    return false;
}

static bool was_dismissed(const struct process *process) {
    int signal = process->file.header.ending_code;
    bool was_asked = signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGPIPE;
    return process->file.header.ended_by_parent || (was_asked && process_was_survived(process)) ||
           ((was_asked || signal == SIGKILL) && follows_a_failed_rank(process));
}

enum fate process_fate(const struct process *process) {
    const struct file_header *header = &process->file.header;
    switch (process->state) {
    case PROCESS_REPLACED:
        return FATE_REPLACED;
    case PROCESS_RUNNING:
        return FATE_RUNNING;
    case PROCESS_EXITED:
        return header->ending_code && !process_was_survived(process) ? FATE_FAILED : FATE_ORDINARY;
    case PROCESS_SIGNALLED:
        return header->crash_size              ? FATE_CRASHED
               : was_dismissed(process)        ? FATE_DISMISSED
               : process_was_survived(process) ? FATE_ORDINARY
                                               : FATE_KILLED;
    case PROCESS_VANISHED:
        return process_was_survived(process)                  ? FATE_DISMISSED
               : process->rank != NO_RANK && !process->parent ? FATE_VANISHED
                                                              : FATE_ORDINARY;
    default:
        return FATE_ORDINARY;
    }
}

int fates_compare(const struct process *a, const struct process *b) {
    enum fate fate = process_fate(a), other = process_fate(b);
    if (fate == other && fate >= FATE_FAILED && a->rank != b->rank)
        return COMPARE(recorded_end_ns(b), recorded_end_ns(a));
    return COMPARE(fate, other);
}
