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

/* To the calling thread, with these details where the kernel allows it. */
void signal_send_to_self(int number, const siginfo_t *info);

/* Makes a signal that has been delivered pending again, for the thread or the process as it was sent. */
void signal_send_again(const siginfo_t *info);
