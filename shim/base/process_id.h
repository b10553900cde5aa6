#pragma once

#include <sys/syscall.h>
#include <unistd.h>

/* Before glibc 2.25, getpid answers from a cache, which a raw clone leaves stale. */
static inline pid_t process_id(void) {
    return (pid_t)syscall(SYS_getpid);
}
