#include "tools/trace/run.h"

#include "tools/trace/job.h"

/* How far apart ranks may seem to have run, when only a rendezvous address ties them together. */
static const uint64_t weak_job_slack_ns = 10ULL * 1000000000;

static uint64_t realtime_of(const struct process *process) {
    return process->file.header.start_realtime_ns;
}

static int compare_realtimes(const void *left, const void *right) {
    const struct process *a = *(struct process *const *)left, *b = *(struct process *const *)right;
    int order = COMPARE(realtime_of(a), realtime_of(b));
    return order ? order : strcmp(a->file.path, b->file.path);
}

static int compare_starts(const void *left, const void *right) {
    int order = COMPARE((*(struct process *const *)left)->start_ns, (*(struct process *const *)right)->start_ns);
    return order ? order : compare_realtimes(left, right);
}

static int compare_runs(const void *a, const void *b) {
    return compare_realtimes((*(struct run *const *)a)->all.items, (*(struct run *const *)b)->all.items);
}

static void group_by_name(struct runs *runs, const struct process_list *processes) {
    struct map by_name = {0};
    for (size_t i = 0; i < processes->count; i++) {
        const char *name = note_text(processes->items[i]->identity, FIELD(process, run));
        struct run *run = name ? map_get(&by_name, map_key(span_of(name))) : NULL;
        if (!run) {
            *VECTOR_PUSH(*runs) = run = allocate(sizeof *run);
            run->name = name;
            if (name)
                map_put(&by_name, map_key(span_of(name)), run);
        }
        *VECTOR_PUSH(run->all) = processes->items[i];
    }
    map_free(&by_name, NULL);
}

static bool lives_until(const struct process *process, uint64_t realtime_ns) {
    const struct file_header *header = &process->file.header;
    return header->ending == ENDING_UNKNOWN ||
           realtime_of(process) + (header->ending_monotonic_ns - header->start.monotonic_ns) + weak_job_slack_ns >=
               realtime_ns;
}

/* A rank that appears twice shows that the job's name was used again for another run. */
static bool can_join(const struct run *job, const struct run *run, bool weak) {
    bool overlaps = !weak;
    for (size_t i = 0; i < job->all.count; i++) {
        overlaps = overlaps || lives_until(job->all.items[i], realtime_of(run->all.items[0]));
        for (size_t j = 0; j < run->all.count; j++)
            if (job->all.items[i]->rank != NO_RANK && job->all.items[i]->rank == run->all.items[j]->rank)
                return false;
    }
    return overlaps;
}

static void join_jobs(struct runs *runs) {
    struct map latest_by_job = {0};
    size_t kept = 0;
    for (size_t i = 0; i < runs->count; i++) {
        struct run *run = runs->items[i];
        bool weak = false;
        for (size_t j = 0; !run->job && j < run->all.count; j++)
            run->job = job_name(run->all.items[j]->identity, &weak);
        struct run *job = run->job ? map_get(&latest_by_job, map_key(span_of(run->job))) : NULL;
        if (job && can_join(job, run, weak)) {
            for (size_t j = 0; j < run->all.count; j++)
                *VECTOR_PUSH(job->all) = run->all.items[j];
            run->all.count = 0;
            run_free(run);
            continue;
        }
        if (run->job)
            map_put(&latest_by_job, map_key(span_of(run->job)), run);
        runs->items[kept++] = run;
    }
    runs->count = kept;
    map_free(&latest_by_job, NULL);
}

/* Processes of one boot share the monotonic clock, which never steps. Boots are tied by the wall clock. */
static void set_clocks(struct run *run) {
    struct map first_by_boot = {0};
    VECTOR_SORT(run->all, compare_realtimes);
    run->start_realtime_ns = realtime_of(run->all.items[0]);
    for (size_t i = 0; i < run->all.count; i++) {
        struct process *process = run->all.items[i];
        const char *boot = note_text(process->identity, FIELD(process, boot_id));
        uint64_t key = map_key(span_of(boot ? boot : process->host));
        const struct process *first = map_get(&first_by_boot, key);
        if (first) {
            int64_t later = (int64_t)(process->file.header.start.monotonic_ns - first->file.header.start.monotonic_ns);
            process->start_ns = time_clamp((__int128)first->start_ns + later);
        } else {
            process->start_ns = time_clamp(realtime_of(process) - run->start_realtime_ns);
            map_put(&first_by_boot, key, process);
        }
    }
    run->clock_count = first_by_boot.count;
    map_free(&first_by_boot, NULL);
    VECTOR_SORT(run->all, compare_starts);
    for (size_t i = 0; i < run->all.count; i++) {
        run->all.items[i]->parent = NULL;
        run->all.items[i]->earlier = i ? run->all.items[i - 1] : NULL;
        run->all.items[i]->id_base = i * IDS_PER_PROCESS;
        *VECTOR_PUSH(run->processes) = run->all.items[i];
    }
}

static uint64_t pid_key(const struct process *process, int64_t pid) {
    uint64_t space = (uint64_t)note_number(process->identity, FIELD(process, pid_namespace), 0);
    return map_key(span_of(process->host)) ^ space << 32 ^ (uint64_t)pid;
}

/* A trace starts at the first GPU event, which may come later in a parent than in its child. */
static void link_relatives(struct run *run) {
    struct map last_by_pid = {0};
    for (size_t i = 0; i < run->all.count; i++)
        map_put(&last_by_pid, pid_key(run->all.items[i], run->all.items[i]->pid), run->all.items[i]);
    for (size_t i = 0; i < run->all.count; i++) {
        struct process *process = run->all.items[i];
        const struct process *parent =
            map_get(&last_by_pid, pid_key(process, note_number(process->identity, FIELD(process, ppid), -1)));
        const struct process *ancestor = parent;
        while (ancestor && ancestor != process)
            ancestor = ancestor->parent;
        process->run = run;
        process->parent = ancestor ? NULL : parent; /* reused pids must not make a circle */
    }
    map_free(&last_by_pid, NULL);
}

void runs_group(struct runs *runs, struct process_list *processes) {
    *runs = (struct runs){0};
    VECTOR_SORT(*processes, compare_realtimes);
    group_by_name(runs, processes);
    join_jobs(runs);
    for (size_t i = 0; i < runs->count; i++) {
        set_clocks(runs->items[i]);
        link_relatives(runs->items[i]);
    }
    VECTOR_SORT(*runs, compare_runs);
    free(processes->items);
    *processes = (struct process_list){0};
}

void run_free(struct run *run) {
    for (size_t i = 0; i < run->all.count; i++)
        process_close(run->all.items[i]);
    free(run->all.items);
    free(run->processes.items);
    free(run->job);
    free(run);
}

void runs_free(struct runs *runs) {
    for (size_t i = 0; i < runs->count; i++)
        run_free(runs->items[i]);
    free(runs->items);
    *runs = (struct runs){0};
}

int64_t run_duration(const struct run *run) {
    int64_t end = 0;
    for (size_t i = 0; i < run->processes.count; i++)
        if (run->processes.items[i]->end_ns > end)
            end = run->processes.items[i]->end_ns;
    return end;
}

uint64_t run_file_bytes(const struct run *run) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < run->processes.count; i++)
        bytes += run->processes.items[i]->file.size;
    return bytes;
}
