#include "tools/analysis/dropped_work.h"

#include "tools/state/dropped.h"
#include "tools/trace/limits.h"

static uint64_t nanoseconds(const struct process *process, uint64_t ticks) {
    return (uint64_t)process_duration(process, (int64_t)(ticks & INT64_MAX));
}

static void add_calls(struct op_tracker *ops, struct op *op, const struct dropped_work *work,
                      const struct stack *stack) {
    const struct work_sums *sums = &work->sums;
    uint64_t host_ns = nanoseconds(ops->objects->process, sums->ticks);
    op->calls += sums->count;
    op->errors += sums->errors;
    op->captured += sums->captured;
    op->devices |= work->key.device_plus_one - 1 < 64 ? (uint64_t)1 << (work->key.device_plus_one - 1) : 0;
    distribution_add_sum(&op->host, sums->count, host_ns, 0);
    site_totals_add(&op->sites, stack, (uint32_t)work->key.site, sums->count, 0);
    ops->ops->calls += sums->count;
    ops->ops->host_ns += host_ns;
}

void dropped_add_work(struct op_tracker *ops, struct kernel_tracker *kernels, struct lines *lines) {
    const struct process *process = ops->objects->process;
    for (size_t i = 0; i < process->lanes.dropped_work.count; i++) {
        const struct dropped_work *work = &process->lanes.dropped_work.items[i];
        const struct work_key *key = &work->key;
        const struct function *function =
            key->function_plus_one ? catalog_function(&process->catalog, key->function_plus_one - 1) : NULL;
        const struct stack *stack = sites_stack(&process->catalog, (uint32_t)key->site);
        struct op *op = key->kind <= WORK_CALLS ? op_tracker_find_by_hash(ops, function, key->shape) : NULL;
        enum activity_source source = (enum activity_source)(work->sums.source & 3);
        if (key->kind == WORK_HOST) {
            lines_cost(lines, stack)->away_ns += nanoseconds(process, work->sums.ticks);
        } else if (key->kind == WORK_CALLS) {
            lines_cost(lines, stack)->allocated_bytes += work->sums.bytes;
            lines_cost(lines, stack)->wait_ns +=
                function && function_waits(function) ? nanoseconds(process, work->sums.ticks) : 0;
            if (op)
                add_calls(ops, op, work, stack);
        } else if (key->kind <= ACTIVITY_SPAN) {
            lines_add_time(lines, stack, (uint32_t)key->site, work->sums.pieces, work->sums.device_ns, source);
            if (kernels)
                kernel_tracker_add_dropped(kernels, work);
            if (op) {
                op_add_time(ops->ops, op, stack, (uint32_t)key->site, work->sums.device_ns, source);
                op->timed_calls += work->sums.timed_calls;
            }
        }
    }
}

struct interval series_interval(const struct process *process, const struct series *series, size_t point) {
    uint64_t start = process->file.header.start.ticks;
    return (struct interval){process_time(process, start + (point << series->shift)),
                             process_time(process, start + ((point + 1) << series->shift))};
}

int64_t series_value(const struct process *process, const struct series *series, size_t point) {
    uint64_t value = series->points[point];
    return time_clamp(series->kind == SERIES_WAIT_TICKS ? nanoseconds(process, value) : value);
}

/* The calls that were kept show nothing of what was both made and freed in the dropped period. */
static void raise_timeline(struct timeline *timeline, const struct process *process, const struct series *series) {
    struct interval dropped = dropped_period(process);
    for (size_t i = 0; timeline && i < timeline->count; i++) {
        struct interval step = {timeline->start_ns + (int64_t)i * timeline->step_ns,
                                timeline->start_ns + (int64_t)(i + 1) * timeline->step_ns};
        for (size_t point = 0; point < series->count; point++)
            if (interval_length(
                    interval_overlap(interval_overlap(step, dropped), series_interval(process, series, point))) &&
                series_value(process, series, point) > timeline->bytes[i])
                timeline->bytes[i] = series_value(process, series, point);
    }
}

static struct usage *usage_of_pool(struct devices *devices, uint64_t pool) {
    return pool ? &devices_get(devices, (int)pool - 1)->usage : &devices->pinned;
}

/* The sums do not say where a copy went or how much it moved. */
static void add_requests(struct devices *devices, const struct process *process, const struct dropped_work *work) {
    const struct work_sums *sums = &work->sums;
    const struct function *function = work->key.kind == WORK_CALLS && work->key.function_plus_one
                                          ? catalog_function(&process->catalog, work->key.function_plus_one - 1)
                                          : NULL;
    bool allocates = function && function->traits & TRAIT_MEMORY && function->signature->role == ROLE_CREATE;
    if (!allocates && !(function && function->traits & TRAIT_COPY))
        return;
    struct device *device = devices_get(devices, (int)(work->key.device_plus_one % LIMIT_DEVICES) - 1);
    device->is_used = true;
    if (allocates) {
        device->failed += sums->errors;
        return;
    }
    struct copy_total *total = &device->copies[DIRECTION_UNKNOWN];
    total->calls += sums->count - sums->errors - sums->captured;
    total->unsized += sums->count - sums->errors - sums->captured;
    total->host_ns += nanoseconds(process, sums->ticks);
}

void dropped_add_memory(struct devices *devices, const struct process *process) {
    const struct file_header *header = &process->file.header;
    if (header->format == 1 || !trace_file_retention(&process->file)->ring_start)
        return;
    devices->memory_is_partial = header->untracked_memory || process->gaps.filtered & CALLS_MEMORY;
    for (unsigned pool = 0; pool < MEMORY_POOLS; pool++) {
        const struct memory_figures *figures = &header->memory[pool];
        if (!figures->allocations)
            continue;
        if (pool)
            devices_get(devices, (int)pool - 1)->is_used = true;
        struct usage *usage = usage_of_pool(devices, pool);
        usage_start(usage, process->start_ns);
        usage_finish(usage, process->end_ns);
        usage->live_bytes = time_clamp(figures->live_bytes);
        usage->peak_bytes = time_clamp(figures->peak_bytes);
        usage->peak_ns = process_time(process, figures->peak_ticks);
        usage->allocations = figures->allocations;
        usage->live_allocations = figures->live_allocations;
    }
    for (size_t i = 0; i < process->lanes.dropped_work.count; i++)
        add_requests(devices, process, &process->lanes.dropped_work.items[i]);
    for (size_t i = 0; i < process->lanes.series.count; i++)
        if (process->lanes.series.items[i].kind == SERIES_MEMORY)
            raise_timeline(usage_of_pool(devices, process->lanes.series.items[i].pool)->timeline, process,
                           &process->lanes.series.items[i]);
}
