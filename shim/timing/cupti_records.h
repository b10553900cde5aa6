/* Turns CUPTI's activity records into activities, each tied to the call that submitted the work. */
#pragma once

#include "shim/timing/activity.h"

/* What is known of work when it is submitted. */
struct submission {
    struct origin origin;
    uint32_t kernel_plus_one;
    uint16_t graph;
    uint8_t seen;    /* an enum launch_seen */
    bool is_ignored; /* it came in a pause, or is timed by events or estimated */
};

/* From CUPTI's callback on the submitting thread. Only the latest few ten thousand are remembered. */
void correlation_add(uint32_t id, struct submission submission);

enum record_outcome {
    RECORD_TIMED,
    RECORD_UNTIMED,
    RECORD_OTHER
};

struct record {
    struct activity_event activity; /* with `start_ticks` in CUPTI's nanoseconds, and without its call and kernel */
    struct submission submission;
    struct captured_call captured;
    const char *name; /* a kernel's, or NULL */
    bool is_running;  /* it has a start, and no end */
    bool is_tied;     /* its submission was found */
    uint32_t correlation, graph_id;
    uint64_t node; /* 0 outside a graph */
};

enum record_outcome cupti_record_read(const uint8_t *bytes, struct record *record);
