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

void *sim_grow(void *array, size_t count, size_t element_size) {
    if (count & (count - 1))
        return array; /* Its capacity is the next power of two. */
    void *grown = realloc(array, MAX(2 * count, 1) * element_size);
    if (!grown)
        abort();
    return grown;
}

uint64_t sim_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + now.tv_nsec;
}

struct timespec sim_timespec(uint64_t nanoseconds) {
    return (struct timespec){(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)};
}

void sim_spin(uint64_t nanoseconds) {
    for (const uint64_t end = sim_now() + nanoseconds; sim_now() < end;)
        continue;
}

void sim_sleep(uint64_t nanoseconds) {
    const uint64_t end = sim_now() + nanoseconds;
    const struct timespec deadline = sim_timespec(end);
    while (sim_now() < end)
        if (nanoseconds > 50000) /* The kernel would stretch a shorter sleep. */
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
}

void sim_hang(void) {
    sim_write_report();
    for (;;)
        pause();
}
