#include "shim/device/peers.h"

#include "shim/device/driver.h"
#include "shim/device/memory.h"

enum {
    DEVICES = MEMORY_POOLS - 1,
    LOCATION_DEVICE = 1,
    MOST_GRANTS = 64,
    STATUS_ALREADY_ENABLED = 704, /* as by opening another process's memory */
};

/* For each sort of memory and each device, a bit for each owner. */
static uint32_t reached[HOLDING_SORTS][DEVICES];

static uint32_t bit_of(int device) {
    return device >= 0 && device < DEVICES ? 1U << device : UINT32_MAX;
}

static void allow(enum holding_sort sort, int device, uint32_t owners) {
    if (device >= 0 && device < DEVICES)
        __atomic_fetch_or(&reached[sort][device], owners, __ATOMIC_RELAXED);
}

/* By their parameters: (peer, flags) enables, and (peer) disables. */
static void see_peer(const struct call *call) {
    int device = driver_current_device(), peer = call->function->signature->family == FAMILY_DRIVER
                                                     ? driver_device_of_context(call_pointer(call, 0))
                                                     : (int)call_argument(call, 0);
    if (call->function->parameter_count == 2)
        allow(HOLDING_PLAIN, device, bit_of(peer));
    else if (device >= 0 && device < DEVICES && peer >= 0)
        __atomic_fetch_and(&reached[HOLDING_PLAIN][device], ~bit_of(peer), __ATOMIC_RELAXED);
}

/* (address, size, grants, count) for a mapping, and (pool, grants, count) for a pool. */
static void see_grants(const struct call *call) {
    int last = call->function->parameter_count - 1;
    bool is_mapping = last == 3;
    struct whereabouts memory = is_mapping ? memory_find(call_argument(call, 0), UINT64_MAX) : (struct whereabouts){0};
    const struct grant {
        int32_t location, device, flags;
    } *grants = call_pointer(call, last - 1);
    struct grant grant;
    for (uint64_t i = 0; i < call_argument(call, last) && i < MOST_GRANTS; i++)
        if (peek(&call->thread->readable, &grant, grants + i, sizeof grant) && grant.location == LOCATION_DEVICE &&
            grant.flags)
            allow(is_mapping ? HOLDING_MAPPING : HOLDING_POOLED, grant.device,
                  bit_of((int)memory.last.holding.pool - 1));
}

static void see_access(const struct call *call) {
    if (call->result && call->result != STATUS_ALREADY_ENABLED)
        return;
    if (call->function->parameter_count <= 2)
        see_peer(call);
    else
        see_grants(call);
}

const struct observer peer_observer = {
    .names = "cuCtx*ablePeerAccess cudaDevice*ablePeerAccess cuMemSetAccess cu*MemPoolSetAccess",
    .essential = true,
    .after = see_access,
};

bool peers_may_reach(int device, const struct holding *memory) {
    return device < 0 || device >= DEVICES || LOAD(reached[memory->sort][device]) & bit_of((int)memory->pool - 1);
}
