#include "tools/analysis/analysis.h"

#include "tools/analysis/reading.h"
#include "tools/base/pipeline.h"
#include "tools/symbols/demangle.h"

static void add_counts(struct call_counts *sum, const struct call_counts *more) {
    sum->calls += more->calls;
    sum->errors += more->errors;
    sum->host_ns += more->host_ns;
    sum->wait_ns += more->wait_ns;
    sum->in_flight += more->in_flight;
}

static void add_notes(struct analysis *analysis, const struct process *process) {
    if (analysis->parts & ANALYSE_LIBRARIES)
        libraries_add_process(&analysis->libraries, process);
    timing_add_process(&analysis->timing, process);
}

/* The run's tables have the process's work by now. */
static void end_process(struct analysis *analysis, struct pass *pass, const struct observer *observers, size_t count) {
    struct process *process = pass->process;
    add_counts(&analysis->counts, &pass->result->counts);
    if (analysis->parts & ANALYSE_RANKS)
        ranks_add_process(&analysis->ranks, process, &pass->result->counts, &pass->result->devices, &analysis->totals,
                          &analysis->ops);
    analysis->dropped_calls += process->file.header.dropped_calls;
    analysis->lost_calls += process->file.header.lost_calls;
    pass->analysis = analysis;
    for (size_t i = 0; i < count; i++)
        if (observers[i].end_process)
            observers[i].end_process(observers[i].context, pass);
    reading_free(pass);
    process_unload(process);
}

static void read_in_turn(struct analysis *analysis, const struct observer *observers, size_t count) {
    for (size_t i = 0; i < analysis->run->processes.count; i++) {
        struct process *process = analysis->run->processes.items[i];
        process_load(process);
        add_notes(analysis, process);
        end_process(analysis, reading_run(analysis, process, observers, count), observers, count);
    }
}

/*
 * Several processes are read on all cores, each into tables of its own. The main thread loads them, and adds their
 * tables to the run's in their order, so the answer does not depend on which thread was quicker.
 */
struct apart {
    struct analysis *analysis;
    const struct observer *observers;
    size_t observer_count;
};

struct share {
    struct analysis tables;
    struct process *process;
    struct pass *pass;
    size_t observer_count;
    struct observer observers[];
};

static bool can_read_apart(const struct analysis *analysis, const struct observer *observers, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!observers[i].context_size)
            return false;
    return analysis->run->processes.count > 1 && !(analysis->parts & ANALYSE_BY_RANGE);
}

static void *load_share(void *context, size_t index) {
    const struct apart *apart = context;
    struct share *share = allocate(sizeof *share + apart->observer_count * sizeof *share->observers);
    share->tables = (struct analysis){.run = apart->analysis->run, .parts = apart->analysis->parts};
    share->process = apart->analysis->run->processes.items[index];
    share->observer_count = apart->observer_count;
    for (size_t i = 0; i < apart->observer_count; i++) {
        struct observer *observer = &share->observers[i];
        *observer = apart->observers[i];
        observer->context = memcpy(allocate(observer->context_size), observer->context, observer->context_size);
    }
    process_load(share->process);
    /* The first process to name a layer gives it its place in the tree. */
    layer_by_number(&share->process->catalog, 0);
    return share;
}

static void read_share(void *item) {
    struct share *share = item;
    share->pass = reading_run(&share->tables, share->process, share->observers, share->observer_count);
    trace_files_close_descriptor();
    object_memory_forget();
}

static void add_share(void *context, void *item) {
    struct analysis *analysis = ((struct apart *)context)->analysis;
    struct share *share = item;
    struct map op_rows = {0};
    add_notes(analysis, share->process);
    totals_merge(&analysis->totals, &share->tables.totals);
    lines_merge(&analysis->lines, &share->tables.lines);
    ops_merge(&analysis->ops, &share->tables.ops, &op_rows);
    kernels_merge(&analysis->kernels, &share->tables.kernels, &op_rows);
    const struct account *account = &share->pass->result->account;
    for (size_t i = 0; i < account->entries.count; i++)
        account->entries.items[i]->op = map_get(&op_rows, (uintptr_t)account->entries.items[i]->op);
    end_process(analysis, share->pass, share->observers, share->observer_count);
    *VECTOR_PUSH(analysis->processes) = share->tables.processes.items[--share->tables.processes.count];
    for (size_t i = 0; i < share->observer_count; i++)
        free(share->observers[i].context);
    map_free(&op_rows, NULL);
    analysis_free(&share->tables);
    free(share);
    object_memory_forget();
}

static void read_apart(struct analysis *analysis, const struct observer *observers, size_t count) {
    struct apart apart = {analysis, observers, count};
    demangler_start();
    pipeline_run(&(struct pipeline){analysis->run->processes.count, &apart, load_share, read_share, add_share});
}

static unsigned with_dependencies(unsigned parts) {
    /* Each part comes before those that it needs. */
    static const struct {
        unsigned part, needs;
    } dependencies[] = {
        {ANALYSE_BY_RANGE, ANALYSE_RANGES},
        {ANALYSE_TIME | ANALYSE_CAUSES, ANALYSE_STEPS},
        {ANALYSE_STEPS, ANALYSE_QUEUES | ANALYSE_MEMORY},
        {ANALYSE_LINES, ANALYSE_QUEUES | ANALYSE_MEMORY},
        {ANALYSE_RANKS, ANALYSE_QUEUES | ANALYSE_WORK},
        {ANALYSE_QUEUES, ANALYSE_KERNELS},
        {ANALYSE_BUSY, ANALYSE_KERNELS | ANALYSE_WORK},
        {ANALYSE_WORK, ANALYSE_MEMORY},
        {ANALYSE_KERNELS, ANALYSE_OPS},
    };
    for (size_t i = 0; i < COUNT_OF(dependencies); i++)
        parts |= parts & dependencies[i].part ? dependencies[i].needs : 0;
    return parts;
}

static void add_ranks_to_holders(const struct analysis *analysis, const struct process_analysis *result) {
    for (size_t i = 0; i < result->devices.all.count; i++) {
        struct device *device = result->devices.all.items[i];
        if (!device->holders.all.count)
            continue;
        struct neighbours neighbours = neighbours_at(analysis, result->process, device, device->holders.time_ns);
        holders_add_ranks(&device->holders, neighbours);
        free(neighbours.items);
    }
}

void analysis_read(struct analysis *analysis, const struct run *run, unsigned parts, const struct observer *observers,
                   size_t count) {
    *analysis = (struct analysis){.run = run, .parts = with_dependencies(parts)};
    if (can_read_apart(analysis, observers, count))
        read_apart(analysis, observers, count);
    else
        read_in_turn(analysis, observers, count);
    for (size_t i = 0; i < analysis->processes.count; i++)
        add_ranks_to_holders(analysis, &analysis->processes.items[i]);
    layer_costs_finish(&analysis->lines.layers);
    ranks_finish(&analysis->ranks);
    totals_finish(&analysis->totals);
    ops_sort(&analysis->ops);
    kernels_sort(&analysis->kernels);
}

void analysis_free(struct analysis *analysis) {
    for (size_t i = 0; i < analysis->processes.count; i++) {
        devices_free(&analysis->processes.items[i].devices);
        steps_free(&analysis->processes.items[i].steps);
        exception_free(&analysis->processes.items[i].exception);
        account_free(&analysis->processes.items[i].account);
    }
    map_free(&analysis->range_names, free);
    ranks_free(&analysis->ranks);
    totals_free(&analysis->totals);
    libraries_free(&analysis->libraries);
    kernels_free(&analysis->kernels);
    lines_free(&analysis->lines);
    timing_free(&analysis->timing);
    ops_free(&analysis->ops);
    free(analysis->processes.items);
}
