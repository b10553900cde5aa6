#include "shim/frameworks/tensors.h"

#include "shim/base/clock.h"
#include "shim/base/hash.h"
#include "shim/device/history.h"
#include "shim/frameworks/owners.h"
#include "shim/process/trace.h"
#include "shim/stacks/variants.h"
#include "shim/store/file.h"
#include "shim/store/table.h"

#include <sched.h>

enum {
    MOST_DEVICES = MEMORY_POOLS - 1,
    FIRST_POINT_SHIFT = 16,
};

static struct pool {
    bool is_locked;
    struct tensor_pool_row *row;
    struct owners owners;
    struct newest {
        uintptr_t address; /* 0 once any other tensor has come or gone */
        uint64_t bytes, ticks;
    } newest;
} pools[MOST_DEVICES];

static uint64_t key_of(enum row_sort sort, unsigned device, uint32_t place, enum holder holder) {
    return hash_mix((uint64_t)place << 32 | device << 16 | holder << 8 | sort, ROW_TENSORS);
}

static struct tensors_row *add_row(enum row_sort sort, const struct tensor_pool_row *pool, uint32_t place,
                                   enum holder holder, const struct tensors_row *outer) {
    struct tensors_row row = {.header = {sizeof row, (uint16_t)sort, 0},
                              .outer = (uintptr_t)outer,
                              .place = place,
                              .device = (uint16_t)pool->device,
                              .holder = (uint16_t)holder};
    enum table_claim claim = !place                                              ? CLAIM_FUNCTION
                             : site_plain(place) == place && sort == ROW_TENSORS ? CLAIM_LINE
                                                                                 : CLAIM_ALLOCATION;
    return table_add(key_of(sort, pool->device, place, holder), &row.header, claim);
}

/* Without room, that of the nearest layer around it. */
static struct tensors_row *row_of_layer(const struct tensor_pool_row *pool, uint32_t layer) {
    struct tensors_row *row = layer ? table_find(key_of(ROW_LAYER_BYTES, pool->device, layer, 0)) : NULL;
    if (row || !layer)
        return row;
    struct tensors_row *outer = row_of_layer(pool, layer_parent(layer));
    row = add_row(ROW_LAYER_BYTES, pool, layer, 0, outer);
    return row ? row : outer;
}

/* Without room, that of its line, or else of its holder. */
static struct tensors_row *row_of_site(const struct tensor_pool_row *pool, uint32_t site, enum holder holder) {
    struct tensors_row *row = table_find(key_of(ROW_TENSORS, pool->device, site, holder));
    if (LIKELY(row) || (row = add_row(ROW_TENSORS, pool, site, holder, row_of_layer(pool, variant_layer(site)))) ||
        !site)
        return row;
    table_note_bound(BOUND_ALLOCATIONS);
    return row_of_site(pool, site_plain(site) == site ? 0 : site_plain(site), holder);
}

bool tensors_lock(bool *is_locked) {
    while (UNLIKELY(EXCHANGE(*is_locked, true))) {
        if (!trace_is_ours())
            return false;
        sched_yield();
    }
    return true;
}

/* The allocator has a lock for each device itself, so this one is never waited for, as a rule. */
static struct pool *take_pool(unsigned device) {
    static const struct tensor_pool_row blank = {.header = {sizeof blank, ROW_TENSOR_POOL, 0}};
    if (UNLIKELY(device >= MOST_DEVICES || !trace_is_live() || !tensors_lock(&pools[device].is_locked)))
        return NULL;
    struct pool *pool = &pools[device];
    if (UNLIKELY(!pool->row) && file_exists() && (pool->row = table_add(0, &blank.header, CLAIM_FUNCTION))) {
        pool->row->device = device;
        pool->row->point_shift = FIRST_POINT_SHIFT;
    }
    if (UNLIKELY(!pool->row))
        STORE(pool->is_locked, false);
    return pool->row ? pool : NULL;
}

/* `bytes` and `count` are negative for a tensor that goes. */
static void change(struct tensor_pool_row *pool, struct tensors_row *row, int64_t bytes, int count, uint64_t ticks) {
    pool->held[row->holder % TENSOR_HOLDERS] += (uint64_t)bytes;
    for (; row; row = (struct tensors_row *)row->outer) {
        for (enum tensor_moment moment = 0; moment < TENSOR_MOMENTS; moment++)
            if (UNLIKELY(row->seen[moment] != pool->moments[moment].count)) {
                row->then[moment] = row->live;
                STORE(row->seen[moment], pool->moments[moment].count);
            }
        row->live.bytes += (uint64_t)bytes;
        row->live.count += (uint64_t)count;
        if (UNLIKELY(row->live.bytes > row->peak_bytes)) {
            row->earlier_peak_bytes = row->peak_bytes;
            row->peak_bytes = row->live.bytes;
            row->peak_ticks = ticks;
        }
    }
}

RARELY_CALLED static void halve_points(struct tensor_pool_row *pool) {
    for (size_t i = 0; i < TENSOR_POINTS / 2; i++) {
        struct tensor_point first = pool->points[2 * i], second = pool->points[2 * i + 1];
        pool->points[i] = second.most_plus_one > first.most_plus_one ? second : first;
        pool->points[i].last = second.most_plus_one ? second.last : first.last;
    }
    memset(pool->points + TENSOR_POINTS / 2, 0, sizeof pool->points / 2);
    pool->point_shift++;
}

static void finish(struct pool *taken, const struct tensor_event *event, uint64_t ticks) {
    struct tensor_pool_row *pool = taken->row;
    pool->live_bytes = event->live_bytes;
    pool->pool_bytes = event->pool_bytes;
    uint64_t elapsed = ticks > trace_header->start.ticks ? ticks - trace_header->start.ticks : 0, index;
    while (UNLIKELY((index = elapsed >> pool->point_shift % 64) >= TENSOR_POINTS))
        halve_points(pool);
    struct tensor_point *point = &pool->points[index];
    if (UNLIKELY(event->live_bytes >= point->most_plus_one)) {
        point->most_plus_one = event->live_bytes + 1;
        memcpy(point->held, pool->held, sizeof pool->held);
    }
    point->last = event->live_bytes;
    STORE(taken->is_locked, false);
}

static void mark(struct pool_moment *moment, const struct tensor_event *event, uint32_t site, uint64_t ticks) {
    *moment =
        (struct pool_moment){moment->count + 1, ticks, event->live_bytes, event->pool_bytes, event->bytes, site, 0};
}

/* A thread that has made no GPU call may still block the signal that a bad read raises. */
static struct placing place_tensor(void) {
    struct thread *thread = thread_current;
    if (UNLIKELY(!thread || thread->busy || !thread->lane || !trace_is_live()))
        return (struct placing){0};
    thread->busy = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    struct placing placing = site_of_tensor(thread);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread->busy = false;
    return placing;
}

void tensors_note_made(const struct tensor_event *event) {
    struct placing placing = place_tensor();
    struct pool *pool = take_pool(event->device);
    if (UNLIKELY(!pool))
        return;
    uint64_t ticks = clock_ticks();
    struct tensors_row *row = row_of_site(pool->row, placing.site, placing.holder);
    if (LIKELY(row && owners_put(&pool->owners, event->address, row)))
        change(pool->row, row, (int64_t)event->bytes, 1, ticks);
    pool->newest = (struct newest){event->address, event->bytes, ticks};
    history_add_tensor(event->device, event->address, event->bytes, ticks, false);
    if (event->live_bytes > pool->row->moments[MOMENT_PEAK].live_bytes)
        mark(&pool->row->moments[MOMENT_PEAK], event, placing.site, ticks);
    finish(pool, event, ticks);
}

void tensors_note_freed(const struct tensor_event *event) {
    struct pool *pool = take_pool(event->device);
    if (UNLIKELY(!pool))
        return;
    uint64_t ticks = clock_ticks();
    struct tensors_row *row = owners_take(&pool->owners, event->address);
    pool->newest.address = 0;
    history_add_tensor(event->device, event->address, event->bytes, ticks, true);
    if (LIKELY(row))
        change(pool->row, row, -(int64_t)event->bytes, -1, ticks);
    finish(pool, event, ticks);
}

void tensors_note_change(const struct tensor_event *event, uint32_t site, enum holder holder, int64_t bytes) {
    struct pool *pool = take_pool(event->device);
    if (!pool)
        return;
    uint64_t ticks = clock_ticks();
    struct tensors_row *row = bytes ? row_of_site(pool->row, site, holder) : NULL;
    if (row)
        change(pool->row, row, bytes, 0, ticks);
    if (event->live_bytes > pool->row->moments[MOMENT_PEAK].live_bytes)
        mark(&pool->row->moments[MOMENT_PEAK], event, site, ticks);
    finish(pool, event, ticks);
}

void tensors_note_refused(const struct tensor_event *event) {
    tensors_note_refused_at(event, place_tensor().site);
}

void tensors_note_refused_at(const struct tensor_event *event, uint32_t site) {
    struct pool *pool = take_pool(event->device);
    if (!pool)
        return;
    uint64_t ticks = clock_ticks();
    mark(&pool->row->moments[MOMENT_REFUSAL], event, site, ticks);
    finish(pool, event, ticks);
}

/* As if it had been a workspace from the start: no layer's peak has it, and the pool's does under its new holder. */
static void make_newest_a_workspace(struct pool *pool) {
    struct newest newest = pool->newest;
    struct tensors_row *row = owners_take(&pool->owners, newest.address);
    struct tensors_row *workspace = row ? row_of_site(pool->row, site_plain(row->place), HOLDER_WORKSPACE) : NULL;
    pool->newest.address = 0;
    if (!row)
        return;
    change(pool->row, row, -(int64_t)newest.bytes, -1, newest.ticks);
    for (; row; row = (struct tensors_row *)row->outer)
        if (row->peak_ticks == newest.ticks)
            row->peak_bytes = row->earlier_peak_bytes;
    if (workspace && owners_put(&pool->owners, newest.address, workspace))
        change(pool->row, workspace, (int64_t)newest.bytes, 1, newest.ticks);
    pool->row->moments[MOMENT_PEAK].count += pool->row->moments[MOMENT_PEAK].ticks == newest.ticks;
}

/* A framework makes a library's workspace like any tensor, right before it first hands it over. */
static void see_workspace(const struct call *call) {
    const struct signature *signature = call->function->signature;
    unsigned device = call->lane && call->lane->device > 0 ? (unsigned)call->lane->device : 0;
    for (int i = 0; device < MOST_DEVICES && LOAD(pools[device].row) && i < call->function->parameter_count; i++) {
        struct pool *pool = span_is(signature->parameters[i].name, "workspace") ? take_pool(device) : NULL;
        if (!pool)
            continue;
        if (pool->newest.address && pool->newest.address == call_argument(call, i))
            make_newest_a_workspace(pool);
        STORE(pool->is_locked, false);
    }
}

const struct observer workspace_observer = {
    .names = "cublasSetWorkspace* cublasLtMatmul", .skips_repeats = true, .before = see_workspace};

/* The tables of owners are left to their pages, which a child that never writes them does not pay for. */
void tensors_after_fork(void) {
    memset(pools, 0, sizeof pools);
}
