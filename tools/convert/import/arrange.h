/* Puts the records of a process in order, and works out how they belong together. */
#pragma once

#include "tools/convert/import/frames.h"

/* An event of a thread that is no call. */
struct moment {
    int64_t time_ns;
    uint64_t number; /* a range's id, or a sample's site */
    int64_t duration_ns;
    uint32_t order;
    text_id text;
    uint16_t thread;
    uint8_t tag; /* an enum event_tag */
};

struct arrangement {
    int64_t start_ns, end_ns;
    uint16_t main_thread;
    VECTOR(struct moment) moments; /* by thread and time */
    const char *step_basis;        /* NULL if nothing marks the steps */
};

/* Calls end up in the order of their threads and starts, with their sites, operators and work. */
struct arrangement arrange(struct recording *recording, struct recorded_process *process, struct frames *frames);
