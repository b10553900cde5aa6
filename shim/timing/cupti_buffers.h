/* Takes CUPTI's callbacks and buffers, and writes their records to the trace. */
#pragma once

#include "shim/timing/cupti_library.h"

/* From the callback at the entry of a driver call that submits work. */
void cupti_note_submission(uint32_t correlation);

cupti_buffer_request cupti_give_buffer;
cupti_buffer_completion cupti_take_buffer;

/* So far. */
extern struct cupti_counts {
    uint64_t unanswered; /* submissions since the last buffer */
    uint64_t records, untimed;
    uint64_t expected, answered; /* launches that CUPTI is to time, and their records */
} cupti_counts;
