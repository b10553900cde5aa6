#include "tools/analysis/idle.h"

#include <stdio.h>

enum {
    MAX_EXPLAINED = 64,          /* gaps in one process */
    LATEST_SAMPLE_NS = 50000000, /* after a gap, that may still reach back into it */
};

struct function_share {
    int64_t total_ns, longest_ns;
    uint64_t longest_id;
};

struct watched_gap {
    struct idle_gap *gap;
    int64_t covered_until_ns;
    struct function_share *shares; /* by function->index */
    struct map site_times;         /* an int64_t for each site */
};

/* Calls come in the order of their starts, so what those of several threads cover together is a running sum. */
static void add_call(struct watched_gap *watched, const struct call *call) {
    struct interval part = interval_overlap(watched->gap->when, (struct interval){call->start_ns, call->end_ns});
    int64_t length = interval_length(part);
    if (!length)
        return;
    struct function_share *share = &watched->shares[call->function->index];
    share->total_ns = time_clamp((__int128)share->total_ns + length);
    if (length > share->longest_ns)
        *share = (struct function_share){share->total_ns, length, call->id};
    watched->gap->host.calls++;
    watched->gap->host.in_calls_ns +=
        interval_length(interval_overlap(part, (struct interval){watched->covered_until_ns, INT64_MAX}));
    if (part.end_ns > watched->covered_until_ns)
        watched->covered_until_ns = part.end_ns;
}

static void add_sample(struct watched_gap *watched, const struct site *site, struct interval when) {
    struct host_doing *host = &watched->gap->host;
    int64_t length = interval_length(interval_overlap(watched->gap->when, when));
    if (!length || !site)
        return;
    int64_t *total_ns = map_get(&watched->site_times, (uintptr_t)site);
    if (!total_ns)
        map_put(&watched->site_times, (uintptr_t)site, total_ns = allocate(sizeof *total_ns));
    *total_ns = time_clamp((__int128)*total_ns + length);
    if (*total_ns > host->site_ns) {
        host->site = site;
        host->site_ns = *total_ns;
    }
}

static void conclude(struct watched_gap *watched, const struct process *process) {
    struct host_doing *host = &watched->gap->host;
    host->is_known =
        !process_may_lack_between(process, CALLS_LASTING, watched->gap->when.start_ns, watched->gap->when.end_ns);
    for (size_t i = 0; i < process->catalog.functions.count; i++) {
        if (watched->shares[i].total_ns <= host->function_ns)
            continue;
        host->function_ns = watched->shares[i].total_ns;
        host->call_id = watched->shares[i].longest_id;
        snprintf(host->function, sizeof host->function, "%s", process->catalog.functions.items[i]->name);
    }
    free(watched->shares);
    map_free(&watched->site_times, free);
}

static void explain(struct process *process, struct idle_gap *gap) {
    struct watched_gap watched = {gap, gap->when.start_ns,
                                  .shares = allocate(process->catalog.functions.count * sizeof *watched.shares)};
    struct reader *reader = reader_open_at(process, gap->when.start_ns);
    gap->host = (struct host_doing){0};
    for (const struct trace_event *event;
         (event = reader_next(reader)) && event->time_ns - LATEST_SAMPLE_NS < gap->when.end_ns;) {
        if (event->kind == TRACE_BEGIN && !event->call->depth && !event->call->is_uncounted)
            add_call(&watched, event->call);
        else if (event->kind == TRACE_HOST)
            add_sample(&watched, stack_site(sites_stack(&process->catalog, event->host.site)),
                       (struct interval){event->time_ns - event->host.duration_ns, event->time_ns});
    }
    conclude(&watched, process);
    reader_close(reader);
}

static void explain_process(struct process_analysis *result) {
    /* Loading starts this anew, and a reading that stops early would leave it too small. */
    int64_t end_ns = result->process->end_ns;
    size_t count = 0;
    for (size_t i = 0; i < result->devices.all.count; i++) {
        struct busy *busy = &result->devices.all.items[i]->busy;
        for (size_t j = 0; j < busy->gap_count && count < MAX_EXPLAINED; j++) {
            if (!count++)
                process_load(result->process);
            explain(result->process, &busy->gaps[j]);
        }
    }
    if (count)
        process_unload(result->process);
    result->process->end_ns = end_ns;
}

void idle_gaps_explain(struct analysis *analysis) {
    for (size_t i = 0; i < analysis->processes.count; i++)
        explain_process(&analysis->processes.items[i]);
}
