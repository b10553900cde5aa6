#include "shim/frameworks/jax/pool.h"

#include "shim/frameworks/framework.h"
#include "shim/frameworks/jax/pjrt.h"
#include "shim/frameworks/tensors.h"
#include "shim/process/trace.h"

static struct known {
    uint64_t array_bytes;
    bool has_told_limit;
} pools[MEMORY_POOLS - 1];
static bool is_off;

static void tell_limit(int device, int64_t bytes) {
    struct note note = note_begin(NOTE(pool));
    note_number(&note, FIELD(pool, device), device);
    note_number(&note, FIELD(pool, limit), bytes);
    trace_note(&note);
}

void xla_pool_look(void *device, uint32_t site, uint64_t bytes) {
    struct pjrt_question answer;
    int number = !LOAD(is_off) && pjrt_ask(PJRT_DEVICE_NUMBER, device, &answer) ? answer.number : -1;
    if (number < 0 || number >= (int)COUNT_OF(pools))
        return;
    if (!pjrt_ask(PJRT_MEMORY_STATS, device, &answer) || answer.stats.in_use < 0) {
        framework_note_off(&is_off, "JAX", "tensors", "its allocator keeps no totals");
        return;
    }
    struct known *pool = &pools[number];
    uint64_t used = (uint64_t)answer.stats.in_use, taken = (uint64_t)answer.stats.pool.value;
    bool has_limit = answer.stats.limit.is_set && answer.stats.limit.value > 0;
    if (has_limit && !LOAD(pool->has_told_limit) && !EXCHANGE(pool->has_told_limit, true))
        tell_limit(number, answer.stats.limit.value);
    taken = answer.stats.pool.is_set && taken > used ? taken : used;
    struct tensor_event now = {(unsigned)number, 0, bytes, used, taken};
    struct tensor_event running = {now.device, 0, bytes, used + bytes, taken > used + bytes ? taken : used + bytes};
    tensors_note_change(&now, 0, HOLDER_TENSORS, (int64_t)(used - EXCHANGE(pool->array_bytes, used)));
    if (has_limit && running.live_bytes > (uint64_t)answer.stats.limit.value) {
        tensors_note_refused_at(&now, site);
    } else if (bytes) {
        tensors_note_change(&running, site, HOLDER_ACTIVATIONS, (int64_t)bytes);
        tensors_note_change(&now, site, HOLDER_ACTIVATIONS, -(int64_t)bytes);
    }
}

void xla_pool_after_fork(void) {
    memset(pools, 0, sizeof pools);
}
