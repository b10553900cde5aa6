#include "tools/analysis/tensors.h"

#include "tools/analysis/devices.h"
#include "tools/frameworks/activity.h"
#include "tools/trace/process.h"

enum {
    MINOR_PART = 10,
    FEWEST_RESULTS = 3, /* a loop has the last batch's while it makes the next */
};

const char *holder_name(unsigned holder) {
    static const char *const names[HOLDERS] = {"tensors",   "weights", "gradients", "optimizer", "activations",
                                               "workspace", "cached",  "process",   "ranks",     "others"};
    return names[holder];
}

/* Small enough to add up. */
static int64_t bounded(uint64_t number) {
    return number >> 50 ? 0 : (int64_t)number;
}

/* An allocator is also refused workspaces that it can do without, and a program may try for the largest batch. */
static bool ended_in_refusal(const struct tensor_refusal *refusal, const struct device *device,
                             const struct uncaught *exception) {
    return refusal->count && ((exception->type && exception_is_lack_of_memory(exception->type, exception->message)) ||
                              !device->work || device->last_work_ns <= refusal->time_ns);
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

static int64_t limit_of(const struct process *process, const struct tensor_pool_row *pool) {
    const struct note *note;
    for (size_t at = 0; (note = catalog_next(&process->catalog, NOTE(pool), &at));)
        if (note_number(note, FIELD(pool, device), -1) == (int64_t)pool->device)
            return bounded((uint64_t)note_number(note, FIELD(pool, limit), 0));
    return -1;
}

static struct tensors *read_pool(const struct tensor_pool_row *pool, const struct device *device,
                                 const struct process *process, const struct uncaught *exception) {
    const struct pool_moment *peak = &pool->moments[MOMENT_PEAK], *refused = &pool->moments[MOMENT_REFUSAL];
    struct tensors *tensors = allocate(sizeof *tensors);
    tensors->peak_bytes = bounded(peak->live_bytes);
    tensors->peak_ns = peak->count ? process_time(process, peak->ticks) : -1;
    tensors->live_bytes = bounded(pool->live_bytes);
    tensors->limit_bytes = limit_of(process, pool);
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
    for (unsigned holder = 0; holder < POOL_HOLDERS; holder++)
        tensors->held[holder] = (struct held_tensors){holder, .rise_ns = -1};
    tensors->held[HOLDER_CACHED].bytes = bounded(moment->pool_bytes - moment->live_bytes);
    tensors->held[HOLDER_CACHED].live_bytes = bounded(pool->pool_bytes - pool->live_bytes);
    tensors->held[HOLDER_CACHED].count = -1;
    read_points(tensors, pool, process);
    return tensors;
}

int64_t tensors_most_near(const struct tensors *tensors, int64_t time_ns) {
    if (!tensors || !tensors->point_count || tensors->step_ns <= 0 || time_ns < tensors->start_ns)
        return 0;
    size_t point = (size_t)((time_ns - tensors->start_ns) / tensors->step_ns);
    int64_t bytes = 0;
    for (size_t holder = 0; holder < TENSOR_HOLDERS; holder++)
        bytes += tensors->points[point < tensors->point_count ? point : tensors->point_count - 1][holder];
    return bytes;
}

void held_add(struct held_tensors *sum, const struct held_tensors *part) {
    sum->bytes = time_clamp(sum->bytes + part->bytes);
    sum->count = sum->count < 0 || part->count < 0 ? -1 : time_clamp(sum->count + part->count);
    sum->live_bytes = time_clamp(sum->live_bytes + part->live_bytes);
    sum->rise_ns = part->rise_ns > sum->rise_ns ? part->rise_ns : sum->rise_ns;
    if (part->bytes > sum->largest_part || !sum->stack) {
        sum->largest_part = part->bytes;
        sum->stack = part->stack;
        sum->layer = part->layer;
    }
}

/* The same for h.0.mlp and h.1.mlp. */
static uint64_t key_without_numbers(const struct model_layer *layer) {
    uint64_t key = (uintptr_t)layer->model;
    for (; layer->parent; layer = layer->parent)
        key = key * 31 + (layer_is_numbered(layer) ? map_key(span_of(layer->type)) : map_key(span_of(layer->key)));
    return key;
}

static void add_to_layer(struct tensors *tensors, struct map *layers, const struct held_tensors *part) {
    uint64_t key = key_without_numbers(part->layer);
    uintptr_t place = (uintptr_t)map_get(layers, key);
    if (!place) {
        *VECTOR_PUSH(tensors->layers) = (struct held_tensors){part->holder, .layer = part->layer, .rise_ns = -1};
        map_put(layers, key, (void *)(place = tensors->layers.count));
    }
    struct held_tensors *sum = &tensors->layers.items[place - 1];
    const struct model_layer *shared = layers_in_common(sum->layer, part->layer);
    held_add(sum, part);
    sum->layer = shared;
}

static void add_to_uses(struct tensors *tensors, struct map *layers, const struct held_tensors *part,
                        enum phase phase) {
    bool is_activation = part->holder == HOLDER_ACTIVATIONS;
    if (is_activation && part->layer)
        add_to_layer(tensors, layers, part);
    if (is_activation && is_in_attention(part->stack, part->layer))
        held_add(&tensors->attention, part);
    else if (is_activation ? phase == PHASE_EVALUATION && part->count >= FEWEST_RESULTS
                           : part->holder == HOLDER_TENSORS && stack_gathers_results(part->stack))
        held_add(&tensors->results, part);
}

static void add_row(struct tensors *tensors, struct map *lines, struct map *layers, const struct tensors_row *row,
                    const struct tensor_pool_row *pool, const struct process *process) {
    struct tensor_sum then = tensors_at(row, pool, tensors->ended_in_refusal ? MOMENT_REFUSAL : MOMENT_PEAK);
    struct held_tensors part = {row->holder < TENSOR_HOLDERS ? row->holder : HOLDER_TENSORS,
                                bounded(then.bytes),
                                then.bytes && !then.count ? -1 : bounded(then.count), /* where only sums are told */
                                bounded(row->live.bytes),
                                sites_stack(&process->catalog, row->place),
                                sites_variant(&process->catalog, row->place).layer,
                                .rise_ns = then.count > 1 ? process_time(process, row->peak_ticks) : -1};
    if (!part.bytes && !part.live_bytes)
        return;
    held_add(&tensors->held[part.holder], &part);
    if (part.bytes)
        add_to_uses(tensors, layers, &part, sites_variant(&process->catalog, row->place).phase);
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
    held_add(line, &part);
    line->layer = shared;
}

static int compare_lines(const void *left, const void *right) {
    const struct held_tensors *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(b->live_bytes, a->live_bytes);
}

static void read_rows(struct tensors *tensors, struct layer_costs *layers, const struct tensor_pool_row *pool,
                      const struct process *process) {
    struct map lines = {0}, by_layer = {0};
    for (size_t i = 0; i < process->kinds.tensors.count; i++) {
        const struct tensors_row *row = process->kinds.tensors.items[i];
        if (row->device == pool->device && row->header.sort == ROW_TENSORS)
            add_row(tensors, &lines, &by_layer, row, pool, process);
        const struct model_layer *layer = row->device == pool->device && row->header.sort == ROW_LAYER_BYTES
                                              ? layer_by_number(&process->catalog, row->place)
                                              : NULL;
        struct layer_cost *cost = layer ? layer_costs_get(layers, layer) : NULL;
        if (cost && bounded(row->peak_bytes) > cost->peak_bytes)
            cost->peak_bytes = bounded(row->peak_bytes);
    }
    VECTOR_SORT(tensors->lines, compare_lines);
    VECTOR_SORT(tensors->layers, compare_lines);
    map_free(&lines, NULL);
    map_free(&by_layer, NULL);
}

void tensors_mark_moments(struct devices *devices, const struct process *process) {
    for (size_t i = 0; i < process->kinds.pools.count; i++) {
        const struct tensor_pool_row *pool = process->kinds.pools.items[i];
        if (pool->device >= MEMORY_POOLS)
            continue;
        struct ledger *ledger = &devices_get(devices, (int)pool->device)->usage.ledger;
        ledger_mark_ahead(ledger, AT_TENSORS_PEAK, process_time(process, pool->moments[MOMENT_PEAK].ticks));
        ledger_mark_ahead(ledger, AT_REFUSAL, process_time(process, pool->moments[MOMENT_REFUSAL].ticks));
    }
}

void tensors_read(struct devices *devices, struct layer_costs *layers, const struct process *process,
                  const struct uncaught *exception) {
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
    if (!tensors)
        return;
    free(tensors->lines.items);
    free(tensors->layers.items);
    free(tensors);
}
