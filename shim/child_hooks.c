/* A process that is killed has no last word, so the parent that waits for it writes its ending. */
#include "shim/child_hooks.h"

#include "common/block.h"
#include "common/count.h"
#include "shim/base/clock.h"
#include "shim/base/files.h"
#include "shim/bind/next.h"
#include "shim/startup.h"
#include "shim/store/location.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static struct sent {
    pid_t target;
    int number;
    uint64_t monotonic_ns;
} sent[1024];
static unsigned sent_count;
static uint64_t start_realtime_ns;

void child_hooks_start(void) {
    start_realtime_ns = clock_realtime_ns();
}

static void remember(pid_t target, int number) {
    if (number)
        sent[FETCH_ADD(sent_count, 1) % COUNT_OF(sent)] = (struct sent){target, number, clock_monotonic_ns()};
}

/* A child's group is no longer known once it has been waited for, but it is nearly always its own or this one. */
static bool was_sent(pid_t child, int number, uint64_t since_ns) {
    for (const struct sent *signal = sent; signal < sent + COUNT_OF(sent); signal++)
        if (signal->number == number && signal->monotonic_ns >= since_ns &&
            (abs(signal->target) == child || signal->target == 0 || signal->target == -1 ||
             signal->target == -getpgrp()))
            return true;
    return false;
}

/* An earlier run, or a live process of another container, may have had the same pid. */
static bool is_open_ended(int descriptor, const struct file_header *header, pid_t child) {
    return header->checksum == file_header_checksum(header) && header->format == TRACE_FORMAT &&
           header->pid == (uint32_t)child && header->ending == ENDING_UNKNOWN &&
           header->start_realtime_ns >= start_realtime_ns && !file_byte_is_locked(descriptor, TRACE_LIVE_BYTE);
}

static bool write_ending(const char *path, void *context) {
    const struct sent *death = context;
    struct file_header header;
    struct rlimit limit = {0};
    getrlimit(RLIMIT_FSIZE, &limit);
    int descriptor = limit.rlim_cur >= sizeof header ? file_open(path, O_RDWR | O_NOFOLLOW) : -1;
    if (syscall(SYS_pread64, descriptor, &header, sizeof header, 0) == sizeof header &&
        is_open_ended(descriptor, &header, death->target)) {
        header.ending = ENDING_SIGNAL;
        header.ending_code = death->number;
        header.ending_monotonic_ns = clock_monotonic_ns();
        header.ended_by_parent = was_sent(death->target, death->number, header.start.monotonic_ns);
        syscall(SYS_pwrite64, descriptor, &header, sizeof header, 0);
    }
    file_close(descriptor);
    return true;
}

static void note_death(pid_t child, int number) {
    if (!shim_is_active)
        return;
    int saved_errno = errno;
    struct text pattern = text_open(PATH_CAPACITY);
    location_add_pattern(&pattern, child);
    paths_matching(pattern.bytes, write_ending, &(struct sent){child, number, 0});
    text_close(&pattern);
    errno = saved_errno;
}

static pid_t after_wait(pid_t child, const int *status) {
    if (child > 0 && WIFSIGNALED(*status))
        note_death(child, WTERMSIG(*status));
    return child;
}

#define WITH_STATUS(call)                   \
    int own_status;                         \
    status = status ? status : &own_status; \
    return after_wait(call, status)

EXPORTED pid_t wait(int *status) {
    WITH_STATUS(NEXT(wait)(status));
}

EXPORTED pid_t waitpid(pid_t child, int *status, int options) {
    WITH_STATUS(NEXT(waitpid)(child, status, options));
}

EXPORTED pid_t wait3(int *status, int options, struct rusage *usage) {
    WITH_STATUS(NEXT(wait3)(status, options, usage));
}

EXPORTED pid_t wait4(pid_t child, int *status, int options, struct rusage *usage) {
    WITH_STATUS(NEXT(wait4)(child, status, options, usage));
}

EXPORTED int waitid(idtype_t type, id_t id, siginfo_t *info, int options) {
    int result = NEXT(waitid)(type, id, info, options);
    if (result == 0 && info && info->si_pid && (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED))
        note_death(info->si_pid, info->si_status);
    return result;
}

EXPORTED int kill(pid_t target, int number) {
    remember(target, number);
    return NEXT(kill)(target, number);
}

EXPORTED int killpg(pid_t group, int number) {
    remember(-group, number);
    return NEXT(killpg)(group, number);
}
