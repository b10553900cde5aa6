#include "tools/trace/liveness.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    START_TIME_FIELD = 22
};

static bool read_line(const char *path, char *line, size_t size) {
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    size_t length = fread(line, 1, size - 1, file);
    fclose(file);
    line[length && line[length - 1] == '\n' ? length - 1 : length] = '\0';
    return length > 0;
}

/* Its letter in /proc, or 0. The start time tells the process from a later one with the same pid. */
static char listed_state(const struct process *process) {
    char path[32], line[1024];
    snprintf(path, sizeof path, "/proc/%u/stat", process->pid);
    const char *name_end = read_line(path, line, sizeof line) ? strrchr(line, ')') : NULL;
    if (!name_end || !name_end[1] || name_end[2] == 'Z' || name_end[2] == 'X')
        return 0;
    struct span rest = span_of(name_end);
    for (int field = 2; field < START_TIME_FIELD; field++)
        span_cut(&rest, ' ');
    return span_number(rest) == note_number(process->identity, FIELD(process, start_time), -1) ? name_end[2] : 0;
}

enum boot {
    BOOT_SAME,
    BOOT_OTHER,
    BOOT_UNKNOWN,
};

/* gVisor has no boot id, so inside it the host's name has to do. */
static enum boot compare_boot(const struct process *process, bool is_same_host) {
    char own[64];
    const char *traced = note_text(process->identity, FIELD(process, boot_id));
    bool has_own = read_line("/proc/sys/kernel/random/boot_id", own, sizeof own);
    if (traced && has_own)
        return strcmp(own, traced) == 0 ? BOOT_SAME : BOOT_OTHER;
    return !traced && !has_own && is_same_host ? BOOT_SAME : BOOT_UNKNOWN;
}

/* gVisor, known by its lack of a boot id, gives a namespace a new number each time it is asked. */
static bool has_foreign_pid(const struct process *process) {
    if (!note_text(process->identity, FIELD(process, boot_id)))
        return false;
    struct stat own;
    int64_t traced = note_number(process->identity, FIELD(process, pid_namespace), 0);
    return traced && (stat("/proc/self/ns/pid", &own) != 0 || own.st_ino != (uint64_t)traced);
}

enum process_state liveness_ask(const struct process *process) {
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    bool is_same_host = strcmp(host, process->host) == 0;
    enum boot boot = compare_boot(process, is_same_host);
    bool is_here = boot == BOOT_SAME, is_foreign = has_foreign_pid(process);
    if (is_here && !is_foreign && listed_state(process))
        return PROCESS_RUNNING;
    enum lock_state lock =
        note_number(process->identity, FIELD(process, locked), 0) ? trace_file_lock(&process->file) : LOCK_UNKNOWN;
    if (is_here && is_foreign)
        return lock == LOCK_HELD ? PROCESS_RUNNING : lock == LOCK_FREE ? PROCESS_VANISHED : PROCESS_UNKNOWN;
    /* /proc may hide other users or belong to another namespace. The lock alone may be a forked child's. */
    if (is_here && lock == LOCK_HELD)
        return kill((pid_t)process->pid, 0) == 0 || errno == EPERM ? PROCESS_RUNNING : PROCESS_VANISHED;
    if (is_here && note_digits(process->identity, FIELD(process, pid_namespace)))
        return PROCESS_VANISHED;
    bool may_live = boot == BOOT_UNKNOWN ? lock != LOCK_FREE : lock == LOCK_HELD;
    return is_same_host && !may_live ? PROCESS_VANISHED : PROCESS_UNKNOWN;
}

bool liveness_is_suspended(const struct process *process, uint64_t now_monotonic_ns) {
    /* A tracer such as strace also gives a "t", at each system call. */
    return heartbeat_had_stopped(&process->file.header, now_monotonic_ns) ||
           (!has_foreign_pid(process) && listed_state(process) == 'T');
}
