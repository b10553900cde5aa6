#include "shim/base/lock.h"

#include "shim/base/guest.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A held lock's state is this, plus CONTENDED if someone sleeps on it. Any other state is free. */
static uint32_t held = 2;
enum {
    CONTENDED = 1
};

uint64_t signal_mask(int how, uint64_t signals) {
    uint64_t before = 0;
    syscall(SYS_rt_sigprocmask, how, &signals, &before, sizeof signals);
    return before;
}

void lock_take(struct lock *lock) {
    uint64_t before = signal_mask(SIG_BLOCK, ~(signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGSYS)));
    uint32_t state = 0;
    if (!__atomic_compare_exchange_n(&lock->state, &state, held, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        while ((EXCHANGE(lock->state, held | CONTENDED) & ~(uint32_t)CONTENDED) == held) {
            int saved_errno = errno;
            syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, held | CONTENDED, NULL);
            errno = saved_errno;
        }
    lock->signals_before = before;
}

void lock_release(struct lock *lock) {
    uint64_t before = lock->signals_before;
    if (EXCHANGE(lock->state, 0) & CONTENDED)
        syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
    signal_mask(SIG_SETMASK, before);
}

void locks_after_fork(void) {
    held += 2;
}
