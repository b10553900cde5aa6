/* Memory, time and the hooks. */
#include "core/hooks.h"
#include "core/sim.h"

#include <time.h>
#include <unistd.h>

enum {
    SECOND = 1000000000
};

struct sim_hooks sim_hooks;

void *sim_allocate(size_t size) {
    void *memory = calloc(1, size ? size : 1);
    if (!memory)
        abort();
    return memory;
}

uint64_t sim_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + now.tv_nsec;
}

void sim_sleep(uint64_t nanoseconds) {
    const uint64_t end = sim_now() + nanoseconds;
    const struct timespec deadline = {(time_t)(end / SECOND), (long)(end % SECOND)};
    while (sim_now() < end)
        if (nanoseconds > 50000) /* The kernel would stretch a shorter sleep. */
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
}

void sim_hang(void) {
    sim_write_report();
    for (;;)
        pause();
}
