/* A mutex that holds off asynchronous signals, so that no handler can re-enter it or jump out of it. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct lock {
    uint32_t state;
    uint64_t signals_before;
};

void lock_take(struct lock *lock);
void lock_release(struct lock *lock);

/* In a forked child the holders are gone, so every lock counts as free. */
void locks_after_fork(void);

/* The kernel's mask, where signal n is bit n - 1. Returns the mask before. */
uint64_t signal_mask(int how, uint64_t signals);

static inline uint64_t signal_bit(int number) {
    return 1ULL << (number - 1);
}

/* Those that the processor raises. A thread that blocks one dies of it at once. */
#define FAULT_SIGNALS (signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGFPE) | signal_bit(SIGILL))

/* glibc's own, for cancellation and for setuid, which waits for every thread. */
#define LIBC_SIGNALS (signal_bit(32) | signal_bit(33))
