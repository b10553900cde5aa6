#include "shim/timing/worker.h"

#include "shim/base/files.h"
#include "shim/bind/next.h"
#include "shim/crash/masks.h"

#include <pthread.h>
#include <sys/prctl.h>

static unsigned running;

static void *run(void *work) {
    prctl(PR_SET_NAME, "gputrace");
    masks_hide();
    struct thread *thread = thread_get();
    if (thread) {
        thread_begin_query(thread);
        ((void (*)(struct thread *))work)(thread);
    }
    FETCH_ADD(running, -1U);
    return NULL;
}

bool worker_start(void (*work)(struct thread *thread)) {
    pthread_t worker;
    FETCH_ADD(running, 1);
    uint64_t before = signal_mask(SIG_BLOCK, ~LIBC_SIGNALS);
    int error = NEXT(pthread_create)(&worker, NULL, run, (void *)work);
    signal_mask(SIG_SETMASK, before);
    if (error)
        FETCH_ADD(running, -1U);
    else
        pthread_detach(worker);
    return !error;
}

bool workers_are_alone(void) {
    char buffer[256];
    struct text status = text_in(buffer, sizeof buffer);
    file_read("/proc/self/stat", &status);
    return strstr(buffer, ") Z ") && file_number("/proc/self/status", "Threads:") <= 1 + LOAD(running);
}

void workers_after_fork(void) {
    running = 0;
}
