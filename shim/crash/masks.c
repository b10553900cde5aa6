#include "shim/crash/masks.h"

#include "shim/base/sending.h"
#include "shim/bind/next.h"
#include "shim/crash/dispositions.h"
#include "shim/crash/report.h"
#include "shim/process/trace.h"
#include "shim/record/thread.h"

#include <errno.h>
#include <poll.h>
#include <setjmp.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <unistd.h>

__thread struct hidden_block masks_hidden;
static bool enabled;

void masks_enable(void) {
    STORE(enabled, true);
}

/* Only the first word of a set is the kernel's. */
static uint64_t first_word(const sigset_t *set) {
    uint64_t word;
    memcpy(&word, set, sizeof word);
    return word;
}

static uint64_t hidden_under(uint64_t mask) {
    return masks_hidden.beside & ~mask ? 0 : masks_hidden.signals;
}

/* Unblocking would deliver a pending signal, and discard an ignored one. */
static uint64_t safe_to_unblock(uint64_t signals) {
    uint64_t pending = 0;
    syscall(SYS_rt_sigpending, &pending, sizeof pending);
    for (int number = 1; number <= SIGSEGV; number++)
        if (disposition_of(number)->handler == SIG_IGN)
            signals &= ~signal_bit(number);
    return signals & ~pending;
}

/* `lasting` leaves out what may be blocked only for the length of a handler. */
static void hide(uint64_t signals, uint64_t lasting) {
    uint64_t mask = signals && LOAD(enabled) ? signal_mask(SIG_BLOCK, 0) : 0;
    if (!(signals &= mask) || !trace_is_ours() || !(signals = safe_to_unblock(signals)))
        return;
    struct hidden_block block = {hidden_under(mask) | signals, mask & lasting & ~FAULT_SIGNALS, 0};
    if (hidden_under(mask))
        block.witness = masks_hidden.witness & mask;
    /* With nothing else blocked, a signal that nobody uses stands witness. */
    if (!block.beside) {
        block.beside = signal_bit(SIGSTKFLT);
        block.witness |= block.beside & ~mask;
    }
    masks_hidden = block;
    signal_mask(SIG_SETMASK, (mask | block.witness) & ~signals);
}

void masks_hide(void) {
    hide(FAULT_SIGNALS, ~0ULL);
}

void masks_hide_again(struct hidden_block block) {
    hide(block.signals, block.beside);
}

/* The record stays, since the return from a handler may bring the kernel's mask back to what it describes. */
struct hidden_block masks_reveal(void) {
    struct hidden_block block = masks_hidden;
    uint64_t mask = block.signals ? signal_mask(SIG_BLOCK, 0) : 0;
    if ((block.signals = hidden_under(mask)))
        signal_mask(SIG_SETMASK, (mask | block.signals) & ~block.witness);
    return block;
}

static struct hidden_block reveal_for_change(void) {
    struct hidden_block block = masks_reveal();
    masks_hidden.signals = 0;
    return block;
}

static void look_again_at_next_call(void) {
    if (thread_current)
        thread_ask_attention(thread_current);
}

void masks_reveal_until_next_call(bool for_change) {
    if ((for_change ? reveal_for_change() : masks_reveal()).signals)
        look_again_at_next_call();
}

void masks_reconsider(void) {
    masks_hide_again(reveal_for_change());
}

bool masks_block(int number, const ucontext_t *context) {
    return hidden_under(first_word(&context->uc_sigmask)) & signal_bit(number);
}

void masks_hold(const siginfo_t *info, ucontext_t *context) {
    int saved_errno = errno;
    uint64_t bit = signal_bit(info->si_signo), mask = first_word(&context->uc_sigmask) | bit;
    signal_mask(SIG_BLOCK, bit);
    masks_hidden.signals &= ~bit;
    mask &= masks_hidden.signals ? ~0ULL : ~masks_hidden.witness;
    memcpy(&context->uc_sigmask, &mask, sizeof mask);
    signal_send_again(info);
    look_again_at_next_call();
    errno = saved_errno;
}

/* What the kernel blocked before, as for the length of a handler, stays its affair. */
static int change_mask(__typeof__(sigprocmask) *change, int how, const sigset_t *set, sigset_t *old) {
    uint64_t asked = set && how != SIG_UNBLOCK && LOAD(enabled) ? first_word(set) & FAULT_SIGNALS : 0;
    struct hidden_block before = reveal_for_change();
    if (asked & ~before.signals)
        asked &= ~signal_mask(SIG_BLOCK, 0);
    int result = change(how, set, old);
    if (before.signals)
        masks_hide_again(before);
    else
        hide(asked, ~0ULL);
    if (before.signals && asked & ~before.signals)
        look_again_at_next_call();
    return result;
}

EXPORTED int sigprocmask(int how, const sigset_t *set, sigset_t *old) {
    return change_mask(NEXT(sigprocmask), how, set, old);
}

EXPORTED int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
    return change_mask(NEXT(pthread_sigmask), how, set, old);
}

#define REVEALED_IF(condition, call)                                                      \
    struct hidden_block hidden = (condition) ? masks_reveal() : (struct hidden_block){0}; \
    __typeof__(call) result = call;                                                       \
    masks_hide_again(hidden);                                                             \
    return result
#define WHILE_REVEALED(call) REVEALED_IF(true, call)

EXPORTED int sigsuspend(const sigset_t *mask) {
    WHILE_REVEALED(NEXT(sigsuspend)(mask));
}

EXPORTED int ppoll(struct pollfd *polled, nfds_t count, const struct timespec *limit, const sigset_t *mask) {
    REVEALED_IF(mask, NEXT(ppoll)(polled, count, limit, mask));
}

EXPORTED int pselect(int count, fd_set *reading, fd_set *writing, fd_set *failing, const struct timespec *limit,
                     const sigset_t *mask) {
    REVEALED_IF(mask, NEXT(pselect)(count, reading, writing, failing, limit, mask));
}

EXPORTED int epoll_pwait(int polled, struct epoll_event *events, int count, int limit, const sigset_t *mask) {
    REVEALED_IF(mask, NEXT(epoll_pwait)(polled, events, count, limit, mask));
}

EXPORTED int posix_spawn(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]) {
    WHILE_REVEALED(NEXT(posix_spawn)(child, path, actions, attributes, arguments, environment));
}

EXPORTED int posix_spawnp(pid_t *child, const char *file, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]) {
    WHILE_REVEALED(NEXT(posix_spawnp)(child, file, actions, attributes, arguments, environment));
}

EXPORTED int system(const char *command) {
    WHILE_REVEALED(NEXT(system)(command));
}

EXPORTED FILE *popen(const char *command, const char *mode) {
    WHILE_REVEALED(NEXT(popen)(command, mode));
}

static int not_in_this_libc(void) {
    errno = ENOSYS;
    return -1;
}

static void *reveal_and_choose(enum next_function function, bool for_change) {
    masks_reveal_until_next_call(for_change);
    return next_function(function) ? next_function(function) : (void *)not_in_this_libc;
}

/* These return twice or never, or are too rare to be worth more. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the star is a return type's */
#define READING(name, chooser)                        \
    CALLED_FROM_ASSEMBLY void *chooser(void) {        \
        return reveal_and_choose(NEXT_##name, false); \
    }
#define CHANGING(name, chooser)                      \
    CALLED_FROM_ASSEMBLY void *chooser(void) {       \
        return reveal_and_choose(NEXT_##name, true); \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
FOR_EACH_MASK_READER(READING)
FOR_EACH_MASK_CHANGER(CHANGING)

CALLED_FROM_ASSEMBLY void *choose_sigsetjmp(const uint64_t *arguments) {
    if ((int)arguments[1])
        masks_reveal_until_next_call(false);
    return next_function(NEXT___sigsetjmp);
}

/* A jump out of a handler is a recovery, too. */
static void before_long_jump(const struct __jmp_buf_tag *target) {
    report_retract();
    if (!target->__mask_was_saved)
        return;
    reveal_for_change();
    if (first_word(&target->__saved_mask) & FAULT_SIGNALS)
        look_again_at_next_call();
}

#define JUMPING(name, chooser)                                        \
    CALLED_FROM_ASSEMBLY void *chooser(const uint64_t *arguments) {   \
        before_long_jump((const struct __jmp_buf_tag *)arguments[0]); \
        return next_function(NEXT_##name);                            \
    }
FOR_EACH_LONG_JUMP(JUMPING)
