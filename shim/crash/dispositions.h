/* Keeps the shim's handler in place for the fatal signals, while the program sees and sets only its own. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* As the kernel takes it. */
struct disposition {
    void *handler;
    unsigned long flags;
    void *restorer;
    uint64_t mask;
};

void dispositions_take_over(void (*handler)(int, siginfo_t *, void *));

/* What the program has asked for. */
struct disposition *disposition_of(int number);

/* Really sets the default. */
void disposition_reset(int number);

/* Runs `step` only if a fault would reach the shim's handler, and keeps it so meanwhile. */
void dispositions_while_ours(void (*step)(void *), void *argument);
