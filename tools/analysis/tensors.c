#include "tools/analysis/tensors.h"

#include "tools/analysis/devices.h"
#include "tools/frameworks/framework.h"
#include "tools/trace/process.h"

enum {
    MINOR_PART = 10
};

const char *holder_name(unsigned holder) {
    static const char *const names[HOLDERS] = {"tensors",     "weights",   "gradients", "optimizer",
                                               "activations", "workspace", "cached"};
    return names[holder];
}

/* Small enough to add up. */
static int64_t bounded(uint64_t number) {
    return number >> 50 ? 0 : (int64_t)number;
}

/* An allocator is also refused workspaces that it can do without, and a program may try for the largest batch. */
static bool ended_in_refusal(const struct tensor_refusal *refusal, const struct device *device,
                             const struct exception *exception) {
    return refusal->count && ((exception->type && exception_is_lack_of_memory(exception->type)) || !device->work ||
                              device->last_work_ns <= refusal->time_ns);
}

static void read_points(struct tensors *tensors, const struct tensor_pool_row *pool, const struct process *process) {
    const struct tensor_point *latest = NULL;
    tensors->start_ns = process->start_ns;
    tensors->step_ns = process_ticks_ns(process, (uint64_t)1 << pool->point_shift % 56);
    for (size_t i = 0; i < TENSOR_POINTS; i++) {
        const struct tensor_point *point = &pool->points[i];
        bool has_changed = point->most_plus_one;
        latest = has_changed ? point : latest;
        if (has_changed || tensors->start_ns + (__int128)i * tensors->step_ns < process->end_ns)
            tensors->point_count = i + 1;
        /* Of a quiet stretch only the sum is known. */
        double scale = has_changed || !latest ? 1 : (double)bounded(latest->last) / (double)latest->most_plus_one;
        for (size_t holder = 0; latest && holder < TENSOR_HOLDERS; holder++)
            tensors->points[i][holder] = (int64_t)((double)bounded(latest->held[holder]) * (scale < 1 ? scale : 1));
    }
}

static struct tensors *read_pool(const struct tensor_pool_row *pool, const struct device *device,
                                 const struct process *process, const struct exception *exception) {
    const struct pool_moment *peak = &pool->moments[MOMENT_PEAK], *refused = &pool->moments[MOMENT_REFUSAL];
    struct tensors *tensors = allocate(sizeof *tensors);
    tensors->peak_bytes = bounded(peak->live_bytes);
    tensors->peak_ns = peak->count ? process_time(process, peak->ticks) : -1;
    tensors->live_bytes = bounded(pool->live_bytes);
    if (refused->count)
        tensors->refusal = (struct tensor_refusal){refused->count,
                                                   process_time(process, refused->ticks),
                                                   (int64_t)(refused->request & INT64_MAX),
                                                   bounded(refused->live_bytes),
                                                   bounded(refused->pool_bytes),
                                                   sites_stack(&process->catalog, refused->site),
                                                   sites_variant(&process->catalog, refused->site)};
    tensors->ended_in_refusal = ended_in_refusal(&tensors->refusal, device, exception);
    const struct pool_moment *moment = tensors->ended_in_refusal ? refused : peak;
    for (unsigned holder = 0; holder < HOLDERS; holder++)
        tensors->held[holder] = (struct held_tensors){holder, .rise_ns = -1};
    tensors->held[HOLDER_CACHED].bytes = bounded(moment->pool_bytes - moment->live_bytes);
    tensors->held[HOLDER_CACHED].live_bytes = bounded(pool->pool_bytes - pool->live_bytes);
    tensors->held[HOLDER_CACHED].count = -1;
    read_points(tensors, pool, process);
    return tensors;
}

static void add_part(struct held_tensors *sum, const struct held_tensors *part) {
    sum->bytes = time_clamp(sum->bytes + part->bytes);
    sum->count = time_clamp(sum->count + part->count);
    sum->live_bytes = time_clamp(sum->live_bytes + part->live_bytes);
    sum->rise_ns = part->rise_ns > sum->rise_ns ? part->rise_ns : sum->rise_ns;
    if (part->bytes > sum->largest_part || !sum->stack) {
        sum->largest_part = part->bytes;
        sum->stack = part->stack;
        sum->layer = part->layer;
    }
}

static void add_row(struct tensors *tensors, struct map *lines, const struct tensors_row *row,
                    const struct tensor_pool_row *pool, const struct process *process) {
    struct tensor_sum then = tensors_at(row, pool, tensors->ended_in_refusal ? MOMENT_REFUSAL : MOMENT_PEAK);
    struct held_tensors part = {row->holder < TENSOR_HOLDERS ? row->holder : HOLDER_TENSORS,
                                bounded(then.bytes),
                                bounded(then.count),
                                bounded(row->live.bytes),
                                sites_stack(&process->catalog, row->place),
                                sites_variant(&process->catalog, row->place).layer,
                                .rise_ns = then.count > 1 ? process_time(process, row->peak_ticks) : -1};
    if (!part.bytes && !part.live_bytes)
        return;
    add_part(&tensors->held[part.holder], &part);
    uint64_t key = (uintptr_t)stack_site(part.stack) + part.holder;
    uintptr_t place = (uintptr_t)map_get(lines, key);
    if (!place) {
        *VECTOR_PUSH(tensors->lines) = (struct held_tensors){part.holder, .layer = part.layer, .rise_ns = -1};
        map_put(lines, key, (void *)(place = tensors->lines.count));
    }
    struct held_tensors *line = &tensors->lines.items[place - 1];
    /* A part that is small beside the rest does not blur the layer. */
    const struct model_layer *shared = part.bytes / MINOR_PART > line->bytes ? part.layer
                                       : line->bytes / MINOR_PART > part.bytes && part.bytes < line->largest_part / 2
                                           ? line->layer
                                           : layers_in_common(line->layer, part.layer);
    add_part(line, &part);
    line->layer = shared;
}

static int compare_lines(const void *left, const void *right) {
    const struct held_tensors *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(b->live_bytes, a->live_bytes);
}

static void read_rows(struct tensors *tensors, struct layer_costs *layers, const struct tensor_pool_row *pool,
                      const struct process *process) {
    struct map lines = {0};
    for (size_t i = 0; i < process->kinds.tensors.count; i++) {
        const struct tensors_row *row = process->kinds.tensors.items[i];
        if (row->device == pool->device && row->header.sort == ROW_TENSORS)
            add_row(tensors, &lines, row, pool, process);
        const struct model_layer *layer = row->device == pool->device && row->header.sort == ROW_LAYER_BYTES
                                              ? layer_by_number(&process->catalog, row->place)
                                              : NULL;
        struct layer_cost *cost = layer ? layer_costs_get(layers, layer) : NULL;
        if (cost && bounded(row->peak_bytes) > cost->peak_bytes)
            cost->peak_bytes = bounded(row->peak_bytes);
    }
    VECTOR_SORT(tensors->lines, compare_lines);
    map_free(&lines, NULL);
}

void tensors_read(struct devices *devices, struct layer_costs *layers, const struct process *process,
                  const struct exception *exception) {
    for (size_t i = 0; i < process->kinds.pools.count; i++) {
        const struct tensor_pool_row *pool = process->kinds.pools.items[i];
        struct device *device = pool->device < MEMORY_POOLS ? devices_get(devices, (int)pool->device) : NULL;
        if (!device || device->tensors)
            continue;
        device->is_used = true;
        device->tensors = read_pool(pool, device, process, exception);
        read_rows(device->tensors, layers, pool, process);
    }
}

void tensors_free(struct tensors *tensors) {
    if (tensors)
        free(tensors->lines.items);
    free(tensors);
}
