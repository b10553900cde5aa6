/* A run: a process with its descendants, or all ranks of one job. Its processes share one clock. */
#pragma once

#include "tools/trace/process.h"

struct process_list {
    struct process **items;
    size_t count;
};

struct run {
    const char *name; /* GPUTRACE_RUN of its first process, or NULL */
    char *job;        /* such as "Slurm 1234.0", or NULL */
    uint64_t start_realtime_ns;
    size_t clock_count;            /* above 1, times across machines are only as good as their wall clocks agree */
    struct process_list processes; /* those that were chosen, by start */
    struct process_list all;
};

struct runs {
    struct run **items; /* oldest first */
    size_t count;
};

/* Sorts processes into runs, which then own them. The list is emptied. */
void runs_group(struct runs *runs, struct process_list *processes);
void runs_free(struct runs *runs);
void run_free(struct run *run);

/* The end of its last process, among those that have been loaded. */
int64_t run_duration(const struct run *run);
uint64_t run_file_bytes(const struct run *run);
