/* Asks this machine whether a traced process still lives. */
#pragma once

#include "tools/trace/process.h"

/* PROCESS_RUNNING, PROCESS_VANISHED, or PROCESS_UNKNOWN if that cannot be told from here. */
enum process_state liveness_ask(const struct process *process);

/* Whether a running process stands still: after Ctrl-Z, in a debugger, or in a frozen cgroup. */
bool liveness_is_suspended(const struct process *process, uint64_t now_monotonic_ns);

/* The shim notes the time twice a second, unless the whole process stands still. */
static inline bool heartbeat_had_stopped(const struct file_header *header, uint64_t monotonic_ns) {
    const uint64_t longest_silence_ns = 3000000000;
    return header->ending_monotonic_ns && monotonic_ns > header->ending_monotonic_ns &&
           monotonic_ns - header->ending_monotonic_ns > longest_silence_ns;
}
