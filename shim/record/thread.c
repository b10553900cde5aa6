#include "shim/record/thread.h"

#include "shim/base/lock.h"
#include "shim/base/pages.h"

#include <errno.h>
#include <pthread.h>

enum {
    CALLS_BETWEEN_RETRIES = 1000,
    LONGEST_RETRY_NS = 10 * NS_PER_MS
};

__thread struct thread *thread_current;
static __thread bool destructor_has_run;

static struct lock idle_lock;
static struct thread *idle;
static pthread_key_t end_key;
static bool has_end_key;
static void (*end_callback)(struct thread *thread);

void thread_release(struct thread *thread) {
    int saved_errno = errno;
    thread->busy = true;
    thread->short_lane = NULL;
    thread->counters = NULL;
    end_callback(thread);
    if (thread->lane)
        lane_give_back(thread->lane);
    lock_take(&idle_lock);
    thread_current = thread->interrupted;
    thread->next_idle = idle;
    idle = thread;
    lock_release(&idle_lock);
    errno = saved_errno;
}

static void end_thread(void *unused) {
    (void)unused;
    destructor_has_run = true;
    while (thread_current)
        thread_release(thread_current);
}

void threads_start(void (*on_end)(struct thread *thread)) {
    end_callback = on_end;
    /* An early key is one that pthread_setspecific stores without allocating. */
    has_end_key = pthread_key_create(&end_key, end_thread) == 0;
}

static struct thread *take_state(bool ended) {
    int saved_errno = errno;
    lock_take(&idle_lock);
    struct thread *thread = idle ? idle : arena_allocate(sizeof *thread);
    idle = idle ? idle->next_idle : NULL;
    if (thread) {
        *thread = (struct thread){.needs_attention = true, .ended = ended, .interrupted = thread_current};
        thread_current = thread;
    }
    lock_release(&idle_lock);
    errno = saved_errno;
    return thread;
}

struct thread *thread_get(void) {
    if (thread_current)
        return thread_current;
    struct thread *thread = take_state(destructor_has_run);
    if (has_end_key && !destructor_has_run)
        pthread_setspecific(end_key, thread);
    return thread;
}

struct thread *thread_borrow(void) {
    return take_state(true);
}

bool thread_make_room(struct thread *thread, size_t size) {
    if (thread->lane && lane_has_room(thread->lane, size))
        return true;
    if (thread->retry_after && clock_monotonic_ns() < thread->retry_ns) {
        thread->retry_after--;
        return false;
    }
    int saved_errno = errno;
    if (!thread->lane)
        thread->lane = lane_take();
    errno = saved_errno;
    thread->retry_after = 0;
    if (thread->lane && (lane_has_room(thread->lane, size) || lane_flush(thread->lane)))
        return true;
    thread->retry_after = CALLS_BETWEEN_RETRIES;
    thread->retry_ns = clock_monotonic_ns() + LONGEST_RETRY_NS;
    return false;
}

struct query thread_begin_query(struct thread *thread) {
    struct query query = {errno, thread->busy, thread->querying};
    thread->busy = thread->querying = true;
    return query;
}

void thread_end_query(struct thread *thread, struct query query) {
    thread->busy = query.was_busy;
    thread->querying = query.was_querying;
    errno = query.saved_errno;
}

void threads_after_fork(void) {
    lanes_after_fork();
    if (thread_current) {
        thread_current->lane = thread_current->short_lane = NULL;
        thread_current->counters = NULL;
        thread_current->retry_after = 0;
        thread_current->paused = false;
        thread_current->counted = NULL;
    }
}
