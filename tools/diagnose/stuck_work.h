/*
 * Which of the queued work a hanging call waits for.
 *
 * A stream stops at the kernel that is stuck, and the host goes on queueing behind it, so the last launches are the
 * innocent ones. The suspects are all the work that nothing shows to have finished. If the call is a launch that
 * blocks, they are fewer: the queue is full, so the stuck kernel is about a thousand back. A kernel that has never been
 * seen to finish comes first, and then the nearest to where the stream should have stopped.
 */
#pragma once

#include "tools/diagnose/inquiry.h"

struct stuck_call {
    int64_t start_ns;
    struct place place; /* has no stream if it waits for all of them */
    bool finds_queue_full;
};

/* Lists the suspects as evidence, and adds one that stands out to the title. */
void finding_add_stuck_work(struct finding *finding, struct inquiry *inquiry, struct stuck_call call);
