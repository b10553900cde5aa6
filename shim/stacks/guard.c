#include "shim/stacks/guard.h"

#include "common/count.h"
#include "shim/base/clock.h"
#include "shim/base/lock.h"
#include "shim/base/pages.h"
#include "shim/base/sending.h"

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    STACK_SIZE = 256 << 10
};

struct guard {
    _Alignas(16) char stack[STACK_SIZE];
    void (*step)(void *);
    void *argument;
    unsigned limit_ms;
    void *way_out[5];
    siginfo_t postponed[SIGSEGV + 1]; /* sent, and let through only by the need to see faults */
};

static __thread struct guard *innermost;

static int start_timer(unsigned limit_ms) {
    struct sigevent alarm = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGSEGV, ._sigev_un._tid = (pid_t)syscall(SYS_gettid)};
    struct itimerspec limit = {.it_value = {limit_ms / 1000, (long)(limit_ms % 1000 * NS_PER_MS)}};
    int timer = -1;
    if (limit_ms && syscall(SYS_timer_create, CLOCK_MONOTONIC, &alarm, &timer) == 0)
        syscall(SYS_timer_settime, timer, 0, &limit, NULL);
    return timer;
}

__attribute__((noinline)) static void run_step(struct guard *guard) {
    if (__builtin_setjmp(guard->way_out))
        return;
    signal_mask(SIG_SETMASK, ~FAULT_SIGNALS);
    guard->step(guard->argument);
}

static void run_on_own_stack(void *argument) {
    struct guard *guard = argument, *outer = innermost;
    /* A nested signal would otherwise start again at the top of the stack that holds the first one's frame. */
    stack_t alternate;
    syscall(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, &alternate);
    int timer = start_timer(guard->limit_ms);
    innermost = guard;
    run_step(guard);
    if (timer >= 0)
        syscall(SYS_timer_delete, timer);
    signal_mask(SIG_BLOCK, ~0ULL);
    innermost = outer;
    syscall(SYS_sigaltstack, &alternate, NULL);
}

void guard_run(void (*step)(void *), void *argument, unsigned limit_ms) {
    struct guard *guard = pages_map(sizeof *guard);
    if (!guard)
        return;
    guard->step = step;
    guard->argument = argument;
    guard->limit_ms = limit_ms;
    uint64_t signals = signal_mask(SIG_BLOCK, ~0ULL);
    arch_call_on_stack(run_on_own_stack, guard, guard->stack + STACK_SIZE);
    for (size_t number = 1; number < COUNT_OF(guard->postponed); number++)
        if (guard->postponed[number].si_signo)
            signal_send_again(&guard->postponed[number]);
    pages_unmap(guard, sizeof *guard);
    signal_mask(SIG_SETMASK, signals);
}

void guard_give_up(void) {
    __builtin_longjmp(innermost->way_out, 1);
}

bool guard_takes_signal(int number, const siginfo_t *info) {
    if (!innermost)
        return false;
    if (info->si_code > 0 || info->si_code == SI_TIMER)
        guard_give_up();
    innermost->postponed[number] = *info;
    return true;
}
