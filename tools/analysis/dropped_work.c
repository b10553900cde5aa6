#include "tools/analysis/dropped_work.h"

#include "tools/analysis/copies.h"
#include "tools/state/remainder.h"
#include "tools/state/sums.h"
#include "tools/trace/estimates.h"
#include "tools/trace/makeup.h"

struct failed {
    int64_t dropped;
    uint64_t untimed; /* in the whole run */
};

static void add_times(struct work_takers takers, const struct process *process, const struct activity *sum,
                      int64_t count, uint64_t longest_ns) {
    const struct stack *stack = sites_stack(&process->catalog, sum->site);
    struct op *op = takers.ops ? op_tracker_find_by_kind(takers.ops, sum->call_kind) : NULL;
    if (op)
        op_add_time(takers.ops->ops, op, stack, sum->site, (uint64_t)sum->duration_ns, sum->source);
    if (takers.ops)
        op_tracker_add_graphs(takers.ops, sum, (uint64_t)count);
    if (takers.kernels)
        kernel_tracker_add_times(takers.kernels, sum, (uint64_t)count, longest_ns);
}

static void add_pieces(struct work_takers takers, const struct process *process, const struct kind *piece,
                       struct remainder rest) {
    const struct kind_row *row = piece->row;
    struct activity sum = activity_of_piece(piece);
    sum.duration_ns = rest.ns;
    bool is_summary = kind_is(piece, KIND_SUMMARY);
    if (is_summary && takers.kernels && sum.kind == ACTIVITY_KERNEL)
        kernel_tracker_add_summary(takers.kernels, &sum, row->calls[0], row->calls[1]);
    if (takers.ops)
        op_tracker_add_replays(takers.ops, piece, (uint64_t)rest.calls, (uint64_t)rest.ns, sum.source);
    if (!is_summary || row->measured.calls)
        add_times(takers, process, &sum, is_summary ? time_clamp(row->measured.calls) : rest.calls,
                  row->measured.longest_ns);
}

/* Gives their number. */
static int64_t add_estimates(struct work_takers takers, const struct process *process, const struct kind *kind,
                             struct remainder rest, uint64_t failed) {
    struct activity sum = estimate_of_kind(kind);
    int64_t count = rest.estimates - time_clamp(failed);
    sum.duration_ns = rest.estimated_ns - time_clamp(failed * kind->row->estimate.usual_ns);
    if (!rest.calls || !count || !kind->row->estimate.usual_ns)
        return 0;
    add_times(takers, process, &sum, count, 0);
    return count;
}

static void add_op_calls(struct op_tracker *ops, const struct call *call, struct remainder rest, int64_t errors) {
    struct op *op = op_tracker_find_by_kind(ops, call->kind);
    if (!op)
        return;
    op->timed_calls += (uint64_t)rest.timed_calls;
    if (op_tracker_kind_around(ops, call->kind) != call->kind || (!rest.calls && !rest.ns))
        return;
    op_add_calls(ops, op, call, (uint64_t)rest.calls);
    op->errors += (uint64_t)errors;
    distribution_add_sum(&op->host, (uint64_t)rest.calls, (uint64_t)rest.ns, 0);
    ops->ops->host_ns += (uint64_t)rest.ns;
}

static void add_device_work(struct work_takers takers, const struct call *call, int64_t count, int64_t ns) {
    struct device *device =
        devices_count_work(takers.devices, stream_place(takers.memory->objects, call), (uint64_t)count);
    if (call_traits(call) & TRAIT_COPY)
        device_add_copy(device, copy_decode(takers.memory, call), (uint64_t)count, ns);
}

static bool is_outermost_allocator(const struct kind *kind) {
    return kind_outermost_with(kind, TRAIT_MEMORY) == kind && kind->function->role == ROLE_CREATE;
}

static void add_calls(struct work_takers takers, const struct process *process, const struct kind *kind,
                      struct remainder rest, struct failed failed) {
    struct call call = kind_as_call(kind);
    int64_t succeeded = rest.calls - failed.dropped;
    rest.timed_calls += add_estimates(takers, process, kind, rest, failed.untimed);
    if (takers.ops)
        add_op_calls(takers.ops, &call, rest, failed.dropped);
    if (takers.kernels && succeeded && !kind_is(kind, KIND_SUMMARY) && call_traits(&call) & TRAIT_LAUNCH)
        kernel_tracker_add_launches(takers.kernels, kind, (uint64_t)succeeded);
    int64_t unreported = !kind->makeup                   ? 0
                         : kind->makeup->is_from_capture ? succeeded
                                                         : rest.estimates - time_clamp(failed.untimed);
    if (takers.kernels && unreported > 0)
        kernel_tracker_count_makeup(takers.kernels, kind, (uint64_t)unreported);
    if (rest.outermost_ns && function_waits(kind->function))
        lines_cost(takers.lines, call_stack(&call))->wait_ns += (uint64_t)rest.outermost_ns;
    if (takers.devices && succeeded && !call.captured && kind_outermost_with(kind, TRAITS_DEVICE_WORK) == kind)
        add_device_work(takers, &call, succeeded, rest.ns);
    if (takers.memory && failed.dropped && is_outermost_allocator(kind)) {
        struct device *device = devices_get(takers.memory->devices, call.device);
        device->is_used = true;
        device->failed += (uint64_t)failed.dropped;
    }
}

void dropped_add_work(const struct process *process, struct work_takers takers) {
    const struct kinds *kinds = &process->kinds;
    struct failed *failed = allocate(kinds->all.count * sizeof *failed);
    for (size_t i = 0; i < kinds->all.count; i++) {
        const struct kind *kind = kinds->all.items[i];
        if (kind->row->header.sort == ROW_FAILURE && kind->parent) {
            failed[kind->parent->index].dropped =
                time_clamp(failed[kind->parent->index].dropped + remainder_of_kind(process, kind).calls);
            failed[kind->parent->index].untimed += kind->row->calls[1];
        }
    }
    for (size_t i = 0; i < kinds->all.count; i++) {
        const struct kind *kind = kinds->all.items[i];
        struct remainder rest = remainder_of_kind(process, kind);
        enum row_sort sort = kind->row->header.sort;
        if (kind_is(kind, KIND_BARE))
            continue;
        if (sort == ROW_CALL && (rest.calls || rest.ns || rest.timed_calls))
            add_calls(takers, process, kind, rest, failed[i]);
        else if (sort == ROW_PIECE && (rest.calls > 0 || kind_is(kind, KIND_SUMMARY)))
            add_pieces(takers, process, kind, rest);
        else if (sort == ROW_SAMPLE && rest.calls > 0)
            lines_cost(takers.lines, sites_stack(&process->catalog, kind->row->site))->away_ns += (uint64_t)rest.ns;
    }
    free(failed);
}

/* The events show nothing of what was held in the dropped period, but the notes have the most of each stretch. */
static void fill_timeline(struct timeline *timeline, const struct sums *sums, unsigned pool, struct interval dropped,
                          bool is_restated) {
    for (size_t i = 0; i < timeline->count; i++) {
        struct interval step = {timeline->start_ns + (int64_t)i * timeline->step_ns,
                                timeline->start_ns + (int64_t)(i + 1) * timeline->step_ns};
        int64_t most = -1;
        for (const struct sums_point *point = sums->items + 1; point < sums->items + sums->count; point++)
            if (interval_length(interval_overlap(interval_overlap(step, dropped),
                                                 (struct interval){point[-1].time_ns, point->time_ns})))
                most = point->most_bytes[pool] > most ? point->most_bytes[pool] : most;
        bool is_all_dropped = !is_restated && interval_length(interval_overlap(step, dropped)) == timeline->step_ns;
        if (most > timeline->bytes[i] || (most >= 0 && is_all_dropped))
            timeline->bytes[i] = most;
    }
}

static void take_figures(struct usage *usage, const struct process *process, const struct memory_figures *figures) {
    usage_start(usage, process->start_ns);
    usage_finish(usage, process->end_ns);
    usage->live_bytes = time_clamp(figures->live_bytes);
    usage->peak_bytes = time_clamp(figures->peak_bytes);
    usage->peak_ns = process_time(process, figures->peak_ticks);
    usage->allocations = figures->allocations;
    usage->live_allocations = figures->live_allocations;
}

void dropped_add_memory(struct memory *memory) {
    const struct process *process = memory->objects->process;
    const struct file_header *header = &process->file.header;
    struct devices *devices = memory->devices;
    if (!header->dropped_calls || trace_file_has(&process->file, QUIRK_NO_MEMORY_FIGURES))
        return;
    struct sums sums = sums_read(process);
    devices->memory_is_partial = header->untracked_memory || process->gaps.filtered & CALLS_MEMORY;
    for (unsigned pool = 0; pool < MEMORY_POOLS; pool++) {
        if (!header->memory[pool].allocations)
            continue;
        if (pool)
            devices_get(devices, (int)pool - 1)->is_used = true;
        struct usage *usage = pool ? &devices_get(devices, (int)pool - 1)->usage : &devices->pinned;
        take_figures(usage, process, &header->memory[pool]);
        fill_timeline(usage->timeline, &sums, pool, dropped_period(process),
                      trace_file_has(&process->file, QUIRK_RESTATES_DROPPED));
    }
    free(sums.items);
    for (size_t i = 0; i < process->kinds.all.count; i++) {
        const struct kind_row *row = process->kinds.all.items[i]->row;
        if (row->header.sort == ROW_CALL && row->bytes > memory->bytes_by_kind[i])
            lines_cost(memory->lines, sites_stack(&process->catalog, row->site))->allocated_bytes +=
                row->bytes - memory->bytes_by_kind[i];
    }
}
