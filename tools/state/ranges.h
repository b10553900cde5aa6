/* Follows the NVTX ranges of one process. */
#pragma once

#include "tools/state/dropped.h"
#include "tools/trace/event.h"
#include "tools/trace/process.h"

struct nvtx_range {
    char *name;
    uint64_t id; /* 0 for a pushed range, which belongs to its thread. A started one belongs to the process */
    uint32_t lane, tid;
    unsigned depth; /* among its thread's pushed ranges */
    int64_t start_ns, end_ns;
    bool has_end; /* else `end_ns` is when it was last known to be open */
};

struct range_tracker {
    const struct process *process;
    struct map stacks; /* by lane */
    struct range_stack *main_stack;
    VECTOR(struct nvtx_range) started;
    struct map *group_names;
    size_t open_count;
    const struct dropped *dropped;
    size_t gaps_passed;
    int64_t cut_ns; /* the next start of a lane's gap, then the end of the dropped period, then never */

    /* If set, gets each range when it closes, and at range_tracker_finish those that are still open. */
    void (*on_close)(void *context, const struct nvtx_range *range);
    void *context;
};

/* `group_names` is NULL unless work is grouped by range. Its values are released with free(). */
void range_tracker_init(struct range_tracker *tracker, const struct process *process, const struct dropped *dropped,
                        struct map *group_names);

/* For the events from TRACE_RANGE_PUSH to TRACE_RANGE_END. */
void range_tracker_add_event(struct range_tracker *tracker, const struct trace_event *event);
void range_tracker_finish(struct range_tracker *tracker);

/*
 * The name of the range that a call is in, at its TRACE_BEGIN, or NULL. That is its thread's innermost; or else the
 * main thread's, since PyTorch's backward thread works for it; or else the newest that the process has started.
 */
const char *range_tracker_name(struct range_tracker *tracker, const struct call *call);

/* The same from `group_names`, so it outlasts the range and compares by address. NULL unless work is grouped. */
const char *range_tracker_group(struct range_tracker *tracker, const struct call *call);

/* Makes a key differ from group to group. */
static inline uint64_t range_group_key(uint64_t key, const char *group) {
    return key + (uintptr_t)group * 0x9e3779b97f4a7c15;
}
