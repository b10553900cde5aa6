/* Turns CUPTI's activity records into activities, each tied to the call that submitted the work. */
#pragma once

#include "shim/timing/activity.h"

/* From CUPTI's callback on the submitting thread. Only the latest few ten thousand are remembered. */
void correlation_add(uint32_t id, struct origin origin, uint32_t kernel_plus_one);

enum record_outcome {
    RECORD_TIMED,
    RECORD_UNTIMED,
    RECORD_OTHER
};

/* Leaves `start_ticks` in CUPTI's nanoseconds, and the kernel's name, which may be NULL, to the caller. */
enum record_outcome cupti_record_read(const uint8_t *record, struct activity *activity, const char **name);
