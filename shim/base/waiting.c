#include "shim/base/waiting.h"

#include "shim/base/clock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void wait_while(uint32_t *word, uint32_t value, uint64_t milliseconds) {
    uint64_t deadline = clock_monotonic_ns() + milliseconds * NS_PER_MS;
    struct timespec until = {(time_t)(deadline / NS_PER_SECOND), (long)(deadline % NS_PER_SECOND)};
    while (LOAD(*word) == value && clock_monotonic_ns() < deadline)
        syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, value, &until, NULL, FUTEX_BITSET_MATCH_ANY);
}

void wake_waiters(uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX);
}
