#include "tools/watch/glance.h"

#include "tools/analysis/step_window.h"
#include "tools/analysis/window.h"
#include "tools/state/work.h"
#include "tools/trace/reader.h"
#include "tools/views/time_view.h"

#include <time.h>

enum {
    TAIL_BLOCKS = 16,
    STEP_BLOCKS = 48,
    MOST_WITH_STEPS = 16,
    MOST_THREADS = 1 << 16,
};

static const int64_t rate_window_ns = 2000000000, idle_forgotten_ns = 30000000000;

/* The end of one lane. */
struct tail {
    int64_t window_start_ns;
    uint64_t calls, launches;
    uint32_t tid;
    const struct function *outermost, *innermost;
    bool in_flight;
    int64_t since_ns;
    const struct site *site;
};

static int64_t now_in(const struct run *run, const struct process *process) {
    struct timespec now;
    if (process->state != PROCESS_UNKNOWN)
        return process->end_ns;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t by_wall_clock = time_clamp((__int128)now.tv_sec * 1000000000 + now.tv_nsec - run->start_realtime_ns);
    return by_wall_clock > process->end_ns ? by_wall_clock : process->end_ns;
}

bool glance_counts_launch(const struct call *call) {
    const unsigned launching = TRAIT_LAUNCH | TRAIT_GRAPH_LAUNCH;
    return call_traits(call) & launching && !call_is_inside(call, launching) && !call->is_uncounted;
}

static void see_call(struct map *tails, const struct call *call, int64_t window_start_ns) {
    struct tail *tail = map_get(tails, call->lane);
    if (!tail) {
        map_put(tails, call->lane, tail = allocate(sizeof *tail));
        /* The tail of a busy thread may be shorter than the window. */
        tail->window_start_ns = call->serial && call->start_ns > window_start_ns ? call->start_ns : window_start_ns;
    }
    if (call->start_ns >= tail->window_start_ns) {
        tail->calls++;
        tail->launches += glance_counts_launch(call);
    }
    if (call->depth) {
        tail->innermost = call->outcome == CALL_IN_FLIGHT ? call->function : tail->innermost;
        return;
    }
    tail->tid = call->tid;
    tail->outermost = call->function;
    tail->innermost = NULL;
    tail->in_flight = call->outcome == CALL_IN_FLIGHT;
    tail->site = tail->in_flight ? call_site(call) : NULL;
    tail->since_ns = tail->in_flight ? call->start_ns : call->end_ns;
}

static void add_thread(struct glance *glance, const struct process *process, const struct tail *tail, int64_t now_ns) {
    *VECTOR_PUSH(glance->threads) = (struct thread_glance){
        .process = process,
        .tid = tail->tid,
        .site = tail->site,
        .in_flight = tail->in_flight,
        .function = string_format("%.100s", tail->outermost->name),
        .innermost = tail->innermost ? string_format("%.100s", tail->innermost->name) : NULL,
        .age_ns = now_ns > tail->since_ns ? now_ns - tail->since_ns : 0,
    };
}

static void add_tails(struct glance *glance, struct process_glance *result, const struct map *tails, int64_t now_ns) {
    int64_t latest_ns = INT64_MIN;
    for (size_t i = 0; i < tails->capacity; i++) {
        const struct tail *tail = tails->entries[i].value;
        latest_ns = tail && tail->since_ns > latest_ns ? tail->since_ns : latest_ns;
    }
    for (size_t i = 0; i < tails->capacity; i++) {
        const struct tail *tail = tails->entries[i].value;
        if (!tail || !tail->outermost)
            continue;
        if (now_ns > tail->window_start_ns) {
            result->call_rate += 1e9 * (double)tail->calls / (double)(now_ns - tail->window_start_ns);
            result->launch_rate += 1e9 * (double)tail->launches / (double)(now_ns - tail->window_start_ns);
        }
        /* A thread that has long been silent may have ended. */
        if ((tail->in_flight || latest_ns - tail->since_ns < idle_forgotten_ns) && glance->threads.count < MOST_THREADS)
            add_thread(glance, result->process, tail, now_ns);
    }
}

static void read_tails(struct glance *glance, struct process_glance *result, int64_t now_ns) {
    struct process *process = result->process;
    int64_t window_start_ns = now_ns - rate_window_ns > process->start_ns ? now_ns - rate_window_ns : process->start_ns;
    struct map tails = {0};
    struct reader *reader = reader_open_tail(process, TAIL_BLOCKS);
    for (const struct trace_event *event; (event = reader_next(reader));) {
        if (event->kind == TRACE_HOST)
            result->site = stack_site(sites_stack(&process->catalog, event->host.site));
        if (event->kind != TRACE_BEGIN || event->call->is_uncounted)
            continue;
        see_call(&tails, event->call, window_start_ns);
        result->site = event->call->site || result->is_paused ? NULL : result->site;
    }
    reader_close(reader);
    add_tails(glance, result, &tails, now_ns);
    map_free(&tails, free);
}

static void read_memory(struct process_glance *result) {
    const struct file_header *header = &result->process->file.header;
    if (trace_file_has(&result->process->file, QUIRK_NO_MEMORY_FIGURES))
        return;
    result->live_bytes = result->peak_bytes = 0;
    result->memory_is_partial = header->untracked_memory || result->process->gaps.filtered & CALLS_MEMORY;
    /* The first pool is pinned host memory. */
    for (size_t pool = 1; pool < MEMORY_POOLS; pool++) {
        result->live_bytes = time_clamp((__int128)result->live_bytes + header->memory[pool].live_bytes);
        result->peak_bytes = time_clamp((__int128)result->peak_bytes + header->memory[pool].peak_bytes);
    }
}

void glance_add_run(struct glance *glance, const struct run *run) {
    for (size_t i = 0; i < run->processes.count; i++) {
        struct process *process = run->processes.items[i];
        struct process_glance *result = VECTOR_PUSH(glance->processes);
        process_load(process);
        int64_t now_ns = now_in(run, process);
        *result = (struct process_glance){
            .process = process,
            .is_live = process->state == PROCESS_RUNNING || process->state == PROCESS_UNKNOWN,
            .is_paused = process->file.header.paused,
            .calls = lanes_count_calls(&process->lanes),
            .live_bytes = -1,
            .peak_bytes = -1,
            .step_ns = -1,
        };
        result->has_rates = result->is_live && !result->is_paused && !process->is_suspended;
        read_memory(result);
        if (result->is_live)
            read_tails(glance, result, now_ns);
        glance->live_count += result->is_live;
        glance->duration_ns = now_ns > glance->duration_ns ? now_ns : glance->duration_ns;
        process_unload(process);
    }
}

static int compare_identities(const struct process *a, const struct process *b) {
    return a->rank != b->rank ? COMPARE((unsigned)a->rank, (unsigned)b->rank) : COMPARE(a->pid, b->pid);
}

static int compare_processes(const void *left, const void *right) {
    const struct process_glance *a = left, *b = right;
    return a->is_live != b->is_live ? COMPARE(b->is_live, a->is_live) : compare_identities(a->process, b->process);
}

static int compare_threads(const void *left, const void *right) {
    const struct thread_glance *a = left, *b = right;
    if (a->in_flight != b->in_flight)
        return COMPARE(b->in_flight, a->in_flight);
    int order = a->in_flight ? COMPARE(b->age_ns, a->age_ns) : compare_identities(a->process, b->process);
    return order ? order : COMPARE(a->tid, b->tid);
}

void glance_finish(struct glance *glance) {
    VECTOR_SORT(glance->processes, compare_processes);
    VECTOR_SORT(glance->threads, compare_threads);
}

void glance_add_parts(struct glance *glance, const struct process_analysis *result) {
    if (glance->parts || !result->account.steps || !result->steps.source)
        return;
    struct time_rows rows = time_rows_of((struct result_list){&result, 1}, false);
    struct text text = {0};
    time_add_brief(&text, &rows);
    glance->parts = text_take(&text);
    free(rows.all.items);
}

void glance_add_steps(struct glance *glance) {
    for (size_t i = 0; i < glance->processes.count && i < MOST_WITH_STEPS; i++) {
        struct process_glance *result = &glance->processes.items[i];
        struct run alone = *result->process->run;
        struct analysis analysis;
        alone.processes = (struct process_list){&result->process, 1};
        window_take_end(result->process, STEP_BLOCKS);
        analysis_read(&analysis, &alone, ANALYSE_TIME, NULL, 0);
        glance_add_parts(glance, &analysis.processes.items[0]);
        result->step_ns = steps_recent_ns(&analysis.processes.items[0].steps);
        result->process->window = (struct window){0};
        analysis_free(&analysis);
    }
}

void glance_free(struct glance *glance) {
    for (size_t i = 0; i < glance->threads.count; i++) {
        free(glance->threads.items[i].function);
        free(glance->threads.items[i].innermost);
    }
    free(glance->threads.items);
    free(glance->processes.items);
    free(glance->parts);
    *glance = (struct glance){0};
}
