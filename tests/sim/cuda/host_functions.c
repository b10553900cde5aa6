/*
 * Host functions run one at a time on a thread of the driver's, each when its stream reaches it.
 * A copy or a memset that is queued behind one moves its bytes there too, since XLA fills its buffers from them.
 */
#include "cuda/driver.h"

#include <time.h>

/* In order of time. A function stays listed while it runs. */
static struct pending {
    CUcontext context;
    struct sim_work work;
    struct pending *next;
} *pending;

static bool has_thread;
static pthread_cond_t added = PTHREAD_COND_INITIALIZER;

bool host_functions_are_done(CUcontext context, uint64_t last_due) {
    for (const struct pending *each = pending; each && each->work.start <= last_due; each = each->next)
        if (each->context == context)
            return false;
    return true;
}

static void carry_out(const struct sim_work *work) {
    if (work->kind == SIM_HOST) {
        pthread_mutex_unlock(&driver_lock);
        SIM_CALL_BACK("cuda-call-in-host-function", work->host_function(work->target));
        pthread_mutex_lock(&driver_lock);
    } else if (work_has_driver_memory(work)) { /* A stream-ordered free may have taken it. */
        work_move_bytes(work);
    }
}

static void run(struct pending *first) {
    /* A fault ends its context's work, and the functions behind it are not called. */
    if (context_real_end(first->context, first->work.start) == first->work.start)
        carry_out(&first->work);
    struct pending **link = &pending;
    while (*link != first)
        link = &(*link)->next;
    *link = first->next;
    free(first);
}

/* The thread ends when there is nothing to do, so that it never keeps a process alive. */
static void *serve(void *unused) {
    LOCKED(&driver_lock);
    while (pending) {
        const uint64_t now = sim_now(), due = peers_arrived() ? context_real_end(pending->context, pending->work.start)
                                                              : now + POLL_PERIOD;
        const struct timespec deadline = sim_timespec(due);
        if (now < due)
            pthread_cond_clockwait(&added, &driver_lock, CLOCK_MONOTONIC, &deadline);
        else
            run(pending);
    }
    has_thread = false;
    return NULL;
}

void host_function_schedule(CUcontext context, const struct sim_work *work) {
    struct pending **link = &pending;
    while (*link && (*link)->work.start <= work->start)
        link = &(*link)->next;
    struct pending *entry = sim_allocate(sizeof *entry);
    *entry = (struct pending){context, *work, *link};
    *link = entry;
    pthread_cond_signal(&added);
    pthread_t thread;
    if (!has_thread && (pthread_create(&thread, NULL, serve, NULL) || pthread_detach(thread)))
        abort();
    has_thread = true;
}
