/*
 * A fault in a thread that blocks its signal kills without any handler, the shim's included. So the block is hidden
 * from the kernel, and revealed again wherever the mask is read, saved, replaced or inherited.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct hidden_block {
    uint64_t signals;
    uint64_t beside;  /* blocked at the same time: once one is not, the mask has been replaced unseen */
    uint64_t witness; /* what of that the shim has added */
};

extern __thread struct hidden_block masks_hidden;

/* From now on blocks are hidden. */
void masks_enable(void);

/* For the calling thread. */
void masks_hide(void);

/* Makes the kernel's mask the program's. */
struct hidden_block masks_reveal(void);
void masks_hide_again(struct hidden_block block);
void masks_reveal_until_next_call(bool for_change);

/* After a change of disposition. */
void masks_reconsider(void);

/* For the signal handler: whether the interrupted code blocks the signal. */
bool masks_block(int number, const ucontext_t *context);

/* Leaves a signal that was sent pending, as if it had never been delivered. */
void masks_hold(const siginfo_t *info, ucontext_t *context);
