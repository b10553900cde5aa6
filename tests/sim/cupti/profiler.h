/* What the parts of the stand-in CUPTI share. One lock guards them, and no client callback runs under it. */
#pragma once

#include "core/hooks.h"
#include "core/sim.h"

#include <cupti.h>

/* CUPTI writes only the newest layouts of its own release. */
#if CUPTI_API_VERSION < 130000
typedef CUpti_ActivityKernel9 kernel_record;
typedef CUpti_ActivityMemcpy6 copy_record;
typedef CUpti_ActivityMemcpyPtoP4 peer_copy_record;
typedef CUpti_ActivityMemset4 memset_record;
#define SOURCE_IDS(node)
#else
typedef CUpti_ActivityKernel13 kernel_record;
typedef CUpti_ActivityMemcpy7 copy_record;
typedef CUpti_ActivityMemcpyPtoP5 peer_copy_record;
typedef CUpti_ActivityMemset5 memset_record;
#define SOURCE_IDS(node) .sourceGraphId = (node) >> 32, .sourceGraphNodeId = (node),
#endif

#define NEVER ((uint64_t)INT64_MAX)

extern pthread_mutex_t cupti_lock;

/* What the GPUSIM_CUPTI variables ask for. */
extern struct quirks {
    bool busy, late, mute_after_fault, reordered, nameless, raw_clock, stale_graph_ids;
    uint64_t zero_every, drop_every, fatal_after;
} quirks;

/* Checks the rules that hold for every call. */
CUptiResult session_check(void);
/* Starts to watch the driver. */
void session_attach(void);
/* A CLOCK_MONOTONIC time on the client's clock. */
uint64_t client_time(uint64_t monotonic);

bool activity_is_enabled(CUpti_ActivityKind kind);
bool activity_is_in_later_run(void);
/* `end` is when the work finishes, on CLOCK_MONOTONIC. */
void activity_add(const void *record, uint64_t end);

void records_add_work(const struct sim_work *work);
void records_add_call(const struct sim_submission *submission);
/* 0 for a kind that is never written. */
size_t record_size(CUpti_ActivityKind kind);
void record_clear_times(CUpti_Activity *record, bool start_too);

#define CUPTI_CALL() \
    SIM_CALL();      \
    TRY(session_check())
