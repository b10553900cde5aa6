/* Takes CUPTI's callbacks and buffers, and writes their records to the trace. */
#pragma once

#include "shim/timing/cupti_library.h"

/* From the callback at the entry of a driver call that submits work. */
void cupti_note_submission(uint32_t correlation);

cupti_buffer_request cupti_give_buffer;
cupti_buffer_completion cupti_take_buffer;

/* Marks those that CUPTI holds now. */
void cupti_mark_buffers(void);
bool cupti_marked_buffers_are_back(void);
bool cupti_holds_buffers(void);

/* So far. */
extern struct cupti_counts {
    uint64_t unanswered;       /* submissions since the last buffer */
    uint64_t delivered;        /* records of any sort */
    uint64_t records, untimed; /* that were wanted */
} cupti_counts;
