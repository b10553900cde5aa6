/* Reads a run in one pass over each process, and keeps what the views show. Observers can join in the pass. */
#pragma once

#include "tools/analysis/kernel_tracker.h"
#include "tools/analysis/libraries.h"
#include "tools/analysis/memory.h"
#include "tools/analysis/ops.h"
#include "tools/analysis/queues.h"
#include "tools/analysis/ranks.h"
#include "tools/analysis/step_tracker.h"
#include "tools/analysis/timing.h"
#include "tools/analysis/totals.h"
#include "tools/state/model.h"
#include "tools/state/ranges.h"
#include "tools/trace/run.h"

/* What a pass works out besides the totals of calls and the source of device times. The rest stays empty. */
enum analysis_part {
    ANALYSE_LIBRARIES = 1,
    ANALYSE_RANGES = 2,
    ANALYSE_OPS = 4,
    ANALYSE_KERNELS = 8,
    ANALYSE_MEMORY = 16,
    ANALYSE_WORK = 32, /* each device's streams and copies, its tensors, and whether it was used */
    ANALYSE_BUSY = 64,
    ANALYSE_RANKS = 128,
    ANALYSE_LINES = 256,
    ANALYSE_STEPS = 512,   /* reads each process twice */
    ANALYSE_QUEUES = 1024, /* without it, a launch that blocks is in nobody's waiting */
    ANALYSE_TIME = 2048,
    ANALYSE_CAUSES = 4096, /* of the steps' costs: see step_costs.h */
    ANALYSE_ALL = 8191,
    ANALYSE_BY_RANGE = 8192, /* an operation or a kernel counts as another one in each NVTX range */
};

struct process_analysis {
    struct process *process;
    struct call_counts counts;
    struct devices devices;
    struct steps steps;
    struct uncaught exception;
    struct account account;
    int crash_signal;       /* 0 unless it has a crash note */
    int64_t driver_version; /* 1000 * major + 10 * minor, or -1 */
};

struct analysis {
    const struct run *run;
    unsigned parts;
    struct totals totals;
    struct call_counts counts;
    uint64_t dropped_calls, lost_calls;
    struct libraries libraries;
    struct ops ops;
    struct kernels kernels;
    struct lines lines; /* whole only with ANALYSE_LINES */
    struct timing timing;
    VECTOR(struct process_analysis) processes;
    struct ranks ranks;
    struct map range_names;
};

/* Where the pass is. The process is loaded, and the results so far are current. */
struct pass {
    const struct analysis *analysis;
    struct process *process;
    const struct model *model;
    const struct op_tracker *ops; /* for op_tracker_find */
    struct memory *memory;        /* for memory_find and on_release; finished before end_process */
    struct process_analysis *result;
    const struct attribution *attribution; /* at a TRACE_ACTIVITY: its kernel, operation and call */
    const struct queues *queues;
    struct range_tracker *ranges; /* for range_tracker_name and on_close; finished before end_process */
    const struct step_costs *step_costs;
};

/*
 * Any of the functions may be NULL. Uncounted calls are delivered too: see call->is_uncounted. Most repeats come
 * without their TRACE_END, unless `begin_process` gives NULL to reader_leave_out_ends.
 */
struct observer {
    void *context;
    void (*begin_process)(void *context, const struct pass *pass);
    void (*event)(void *context, const struct pass *pass, const struct trace_event *event);
    void (*end_process)(void *context, const struct pass *pass);

    /*
     * If set, each process gets a copy of the context, and several are read at once. Only `end_process` is then called
     * on the main thread and in order, and only there is `pass->analysis` the run's.
     */
    size_t context_size;
};

/* `parts` are those that the caller and its observers use. What those depend on is added. */
void analysis_read(struct analysis *analysis, const struct run *run, unsigned parts, const struct observer *observers,
                   size_t count);
void analysis_free(struct analysis *analysis);
