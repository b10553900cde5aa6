/* The recorder under ThreadSanitizer: lanes change hands, and the size cap drops blocks, all at once. */
#include "common/api_rows.h"
#include "shim/base/settings.h"
#include "shim/process/trace.h"
#include "shim/record/thread.h"
#include "shim/store/file.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>

#include <cmocka.h>

enum {
    THREADS = 4,
    ROUNDS = 6,
    CALLS = 30000
};

static const struct function *function;
static uint64_t refused;

static void release_nothing(struct thread *thread) {
    (void)thread;
}

static void *record_calls(void *seed) {
    struct thread *thread = thread_get();
    for (uint64_t i = 0; i < CALLS; i++) {
        if (!thread_make_room(thread, 2 * (size_t)function->largest_event)) {
            FETCH_ADD(refused, 1);
            continue;
        }
        struct lane *lane = thread->lane;
        uint64_t pointer = (i + (uintptr_t)seed) * 0x9e3779b97f4a7c15 >> 20;
        lane_commit(lane, EVENT_CALL + function->id, varint_put(lane_payload(lane), pointer), clock_ticks());
        lane->slot->serial++;
        lane_commit(lane, EVENT_RETURN, lane_payload(lane), clock_ticks());
        if (i % 10000 == 0)
            trace_warning("a note between calls");
    }
    return NULL;
}

static void threads_share_one_capped_file(void **state) {
    (void)state;
    static const struct library library = {.family = FAMILY_RUNTIME, .version = 1200};
    setenv("GPUTRACE_MAX_SIZE", "2M", 1);
    setenv("GPUTRACE_QUIET", "1", 1);
    clock_start();
    settings_read();
    trace_start();
    threads_start(release_nothing);
    function = function_create(api_function(span_of("cudaFree"), 1200), &library, true, (struct watchers){0});
    for (uintptr_t round = 0; round < ROUNDS; round++) {
        pthread_t threads[THREADS];
        for (uintptr_t i = 0; i < THREADS; i++)
            pthread_create(&threads[i], NULL, record_calls, (void *)((round * THREADS + i) * CALLS));
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
    assert_int_equal(refused, 0);
    assert_in_range(trace_header->dropped_calls, THREADS * ROUNDS * CALLS / 2, THREADS * ROUNDS * CALLS);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(threads_share_one_capped_file)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
