#include "shim/device/worker.h"

#include "shim/bind/next.h"
#include "shim/crash/masks.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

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

/* Opens nothing, or the program's next descriptor could get another number. A first thread that has ended counts. */
static bool are_all_that_is_left(const unsigned *workers) {
    enum {
        LINKS_OF_AN_EMPTY_FOLDER = 2
    };
    struct stat threads;
    char first;
    return syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &threads, 0) == 0 &&
           threads.st_nlink <= LINKS_OF_AN_EMPTY_FOLDER + 1 + LOAD(*workers) &&
           syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", &first, 1) < 0;
}

bool workers_are_alone(void) {
    return are_all_that_is_left(&running);
}

bool worker_is_last(void) {
    return are_all_that_is_left(&(unsigned){1});
}

void workers_after_fork(void) {
    running = 0;
}
