/* What the device code keeps for each thread. */
#pragma once

#include "shim/device/holdings.h"
#include "shim/record/thread.h"

struct device_state {
    uint64_t unfinished_plan;
    const struct frame *memory_frame; /* of the outermost call about memory that is open */
    const struct function *memory_function;
    struct holding released;       /* by the free in progress */
    struct timed_call *timed_call; /* the call in progress that has events around it */
    struct text reason;            /* the last that a library gave */
    uint64_t reason_serial;        /* of the outermost call then, plus 1 */
    struct text cudnn_message;     /* taken from cuDNN, and not yet read by the program */
};

_Static_assert(sizeof(struct device_state) <= THREAD_SLOT_SIZE, "it fits its slot");

static inline struct device_state *device_state(struct thread *thread) {
    return (struct device_state *)thread->slots[THREAD_DEVICE];
}
