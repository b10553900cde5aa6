#include "shim/crash/masks.h"

#include "shim/bind/next.h"
#include "shim/crash/dispositions.h"
#include "shim/crash/report.h"
#include "shim/record/thread.h"
#include "shim/record/trace.h"

#include <errno.h>
#include <setjmp.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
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
    if (!(signals &= mask) || !trace_is_ours())
        return;
    signals = safe_to_unblock(signals);
    masks_hidden = (struct hidden_block){hidden_under(mask) | signals, mask & lasting & ~FAULT_SIGNALS};
    signal_mask(SIG_UNBLOCK, signals);
}

void masks_hide(uint64_t signals) {
    hide(signals, ~0ULL);
}

uint64_t masks_reveal(void) {
    uint64_t signals = masks_hidden.signals ? hidden_under(signal_mask(SIG_BLOCK, 0)) : 0;
    if (signals)
        signal_mask(SIG_BLOCK, signals);
    masks_hidden.signals = 0;
    return signals;
}

static void look_again_at_next_call(void) {
    if (thread_current)
        thread_current->needs_attention = true;
}

void masks_reveal_until_next_call(void) {
    if (masks_reveal())
        look_again_at_next_call();
}

bool masks_block(int number, const ucontext_t *context) {
    return hidden_under(first_word(&context->uc_sigmask)) & signal_bit(number);
}

void masks_hold(const siginfo_t *info, ucontext_t *context) {
    int saved_errno = errno;
    uint64_t bit = signal_bit(info->si_signo), mask = first_word(&context->uc_sigmask) | bit;
    signal_mask(SIG_BLOCK, bit);
    memcpy(&context->uc_sigmask, &mask, sizeof mask);
    masks_hidden.signals &= ~bit;
    signal_send_again(info);
    look_again_at_next_call();
    errno = saved_errno;
}

/* What the kernel blocked before, as for the length of a handler, stays its affair. */
static int change_mask(__typeof__(sigprocmask) *change, int how, const sigset_t *set, sigset_t *old) {
    uint64_t asked = set && how != SIG_UNBLOCK && LOAD(enabled) ? first_word(set) & FAULT_SIGNALS : 0;
    uint64_t beside = masks_hidden.beside, hidden = masks_reveal();
    if (asked & ~hidden)
        asked &= ~signal_mask(SIG_BLOCK, 0);
    int result = change(how, set, old);
    hide(hidden | asked, hidden && !(asked & ~hidden) ? beside : ~0ULL);
    return result;
}

EXPORTED int sigprocmask(int how, const sigset_t *set, sigset_t *old) {
    return change_mask(NEXT(sigprocmask), how, set, old);
}

EXPORTED int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
    return change_mask(NEXT(pthread_sigmask), how, set, old);
}

#define WHILE_REVEALED(call)          \
    uint64_t hidden = masks_reveal(); \
    __typeof__(call) result = call;   \
    masks_hide(hidden);               \
    return result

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

/* These return twice or never, or are too rare to be worth more. */
#define REVEALING(name, chooser)               \
    CALLED_FROM_ASSEMBLY void *chooser(void) { \
        masks_reveal_until_next_call();        \
        return next_function(NEXT_##name);     \
    }
FOR_EACH_MASK_USER(REVEALING)

CALLED_FROM_ASSEMBLY void *choose_sigsetjmp(const uint64_t *arguments) {
    if ((int)arguments[1])
        masks_reveal_until_next_call();
    return next_function(NEXT___sigsetjmp);
}

/* A jump out of a handler is a recovery, too. */
static void before_long_jump(const struct __jmp_buf_tag *target) {
    report_retract();
    if (!target->__mask_was_saved)
        return;
    masks_reveal();
    if (first_word(&target->__saved_mask) & FAULT_SIGNALS)
        look_again_at_next_call();
}

#define JUMPING(name, chooser)                                        \
    CALLED_FROM_ASSEMBLY void *chooser(const uint64_t *arguments) {   \
        before_long_jump((const struct __jmp_buf_tag *)arguments[0]); \
        return next_function(NEXT_##name);                            \
    }
FOR_EACH_LONG_JUMP(JUMPING)
