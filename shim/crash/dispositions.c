#include "shim/crash/dispositions.h"

#include "shim/base/lock.h"
#include "shim/bind/next.h"
#include "shim/crash/masks.h"
#include "shim/process/trace.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

int __sigaction(int number, const struct sigaction *action, struct sigaction *old);
sighandler_t bsd_signal(int number, sighandler_t handler);

static const int watched[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

static struct disposition of_program[SIGSEGV + 1], ours;
static bool taken_over;
static struct lock lock;
static __thread bool lending;

static void kernel_action(int number, const struct disposition *action, struct disposition *old) {
    syscall(SYS_rt_sigaction, number, action, old, sizeof action->mask);
}

struct disposition *disposition_of(int number) {
    return &of_program[number];
}

void disposition_reset(int number) {
    kernel_action(number, &(struct disposition){SIG_DFL, 0, NULL, 0}, NULL);
}

void dispositions_while_ours(void (*step)(void *), void *argument) {
    struct disposition segmentation, bus;
    lock_take(&lock);
    kernel_action(SIGSEGV, NULL, &segmentation);
    kernel_action(SIGBUS, NULL, &bus);
    if (LOAD(taken_over) && segmentation.handler == ours.handler && bus.handler == ours.handler)
        step(argument);
    lock_release(&lock);
}

/* An ignored signal stays so, since exec must inherit that. The kernel applies the program's mask for us. */
static void adopt(int number) {
    struct disposition found, replacement = ours;
    kernel_action(number, NULL, &found);
    if (found.handler != ours.handler)
        of_program[number] = found;
    const struct disposition *program = &of_program[number];
    if (program->handler != SIG_DFL) {
        replacement.flags |= program->flags & (SA_RESTART | SA_NODEFER);
        replacement.mask = program->mask;
    } else {
        replacement.flags |= SA_RESTART; /* for a signal that the program blocks */
    }
    if (program->handler != SIG_IGN)
        kernel_action(number, &replacement, NULL);
}

void dispositions_take_over(void (*handler)(int, siginfo_t *, void *)) {
    lock_take(&lock);
    /* Only libc knows its restorer, which debuggers and unwinders recognise. */
    lending = true;
    kernel_action(SIGILL, NULL, &of_program[SIGILL]);
    NEXT(__sigaction)(SIGILL, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
    kernel_action(SIGILL, &of_program[SIGILL], &ours);
    lending = false;
    STORE(taken_over, true);
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        adopt(watched[i]);
    lock_release(&lock);
}

/*
 * Puts the program's own disposition back for the length of one libc call. Every alias then behaves exactly as
 * it would have, with nothing reimplemented. Returns whether take_back has to follow.
 */
static bool lend(int number, bool may_block_signals) {
    bool is_watched = false;
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        is_watched |= watched[i] == number;
    if (!is_watched || !LOAD(taken_over) || lending)
        return false;
    /* A child of vfork has dispositions of its own, but not a table of its own. */
    bool keeps_table = trace_is_ours();
    if (keeps_table && may_block_signals)
        lock_take(&lock);
    struct disposition found;
    kernel_action(number, NULL, &found);
    if (found.handler == ours.handler)
        kernel_action(number, &of_program[number], NULL);
    return keeps_table && (lending = true);
}

static void take_back(int number, bool blocked_signals) {
    int saved_errno = errno;
    adopt(number);
    lending = false;
    if (blocked_signals)
        lock_release(&lock);
    if (of_program[number].handler == SIG_IGN)
        masks_reconsider();
    errno = saved_errno;
}

#define WHILE_LENT(may_block_signals, call)      \
    bool lent = lend(number, may_block_signals); \
    __typeof__(call) result = call;              \
    if (lent)                                    \
        take_back(number, may_block_signals);    \
    return result

EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    WHILE_LENT(true, NEXT(sigaction)(number, action, old));
}

EXPORTED int __sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    WHILE_LENT(true, NEXT(__sigaction)(number, action, old));
}

EXPORTED sighandler_t signal(int number, sighandler_t handler) {
    WHILE_LENT(true, NEXT(signal)(number, handler));
}

EXPORTED sighandler_t bsd_signal(int number, sighandler_t handler) {
    WHILE_LENT(true, NEXT(bsd_signal)(number, handler));
}

EXPORTED sighandler_t ssignal(int number, sighandler_t handler) {
    WHILE_LENT(true, NEXT(ssignal)(number, handler));
}

EXPORTED sighandler_t sysv_signal(int number, sighandler_t handler) {
    WHILE_LENT(true, NEXT(sysv_signal)(number, handler));
}

EXPORTED sighandler_t __sysv_signal(int number, sighandler_t handler) {
    WHILE_LENT(true, NEXT(__sysv_signal)(number, handler));
}

/* This one reads and changes the signal mask. */
EXPORTED sighandler_t sigset(int number, sighandler_t handler) {
    masks_reveal_until_next_call(true);
    WHILE_LENT(false, NEXT(sigset)(number, handler));
}

EXPORTED int sigignore(int number) {
    WHILE_LENT(true, NEXT(sigignore)(number));
}

EXPORTED int siginterrupt(int number, int interrupts) {
    WHILE_LENT(true, NEXT(siginterrupt)(number, interrupts));
}
