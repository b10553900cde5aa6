/* What the device code keeps for each thread. */
#pragma once

#include "shim/device/holdings.h"
#include "shim/record/thread.h"

struct reading_state {
    uint8_t expected; /* an enum read_type */
    bool is_awaiting;
    struct awaited_read {
        struct reading_row *row; /* NULL if the place is free */
        const void *address;
        uint64_t size, stream;
    } awaited[4];
};

struct device_state {
    uint64_t unfinished_plan;
    const struct frame *memory_frame; /* of the outermost call about memory that is open */
    const struct function *memory_function;
    struct holding released;       /* by the free in progress */
    struct timed_call *timed_call; /* the call in progress that has events around it */
    struct text reason;            /* the last that a library gave */
    uint64_t reason_serial;        /* of the outermost call then, plus 1 */
    struct text cudnn_message;     /* taken from cuDNN, and not yet read by the program */
    struct reading_state reading;
};

_Static_assert(sizeof(struct device_state) <= THREAD_SLOT_SIZE, "it fits its slot");

static inline struct device_state *device_state(struct thread *thread) {
    return (struct device_state *)thread->slots[THREAD_DEVICE];
}
