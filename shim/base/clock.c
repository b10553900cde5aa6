#include "shim/base/clock.h"

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

bool clock_uses_counter;

void clock_start(void) {
    clock_uses_counter = arch_counter_is_invariant();
}

static uint64_t read_clock(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t clock_monotonic_ns(void) {
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t clock_realtime_ns(void) {
    return read_clock(CLOCK_REALTIME);
}

/* The tightest of a few tries, since an interruption between the two clocks would skew every time in the trace. */
struct clock_pair clock_read_pair(void) {
    if (!clock_uses_counter) {
        uint64_t now = clock_monotonic_ns();
        return (struct clock_pair){now, now};
    }
    struct clock_pair best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int i = 0; i < 3; i++) {
        uint64_t before = arch_counter(), now = clock_monotonic_ns(), width = arch_counter() - before;
        if (width <= narrowest) {
            narrowest = width;
            best = (struct clock_pair){before + width / 2, now};
        }
    }
    return best;
}

void clock_sleep(uint64_t nanoseconds) {
    struct timespec duration = {(time_t)(nanoseconds / NS_PER_SECOND), (long)(nanoseconds % NS_PER_SECOND)};
    syscall(SYS_nanosleep, &duration, NULL);
}
