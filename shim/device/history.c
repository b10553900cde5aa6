#include "shim/device/history.h"

#include "shim/record/function.h"

enum {
    FREES = 1024,
    TENSOR_CHANGES = 512,
};

static struct freed_memory frees[FREES];
static uint64_t free_count;

static uint64_t change_counts[MEMORY_POOLS];
static struct tensor_change {
    uint64_t address, ticks;
    int64_t bytes; /* negative if it was freed */
} changes[MEMORY_POOLS][TENSOR_CHANGES];

void history_add_freed(struct holding holding, const struct lane *lane) {
    const struct open_call *call = lane && lane->depth ? &lane->open[lane->depth - 1] : NULL;
    frees[free_count++ % FREES] = (struct freed_memory){holding, clock_ticks(), call ? call->site : 0,
                                                        (uint16_t)(call ? call->function->id + 1 : 0)};
}

const struct freed_memory *history_find_freed(uint64_t address, uint64_t ticks) {
    for (uint64_t back = 1; back <= FREES && back <= free_count; back++) {
        const struct freed_memory *freed = &frees[(free_count - back) % FREES];
        if (address - freed->holding.key < freed->holding.bytes && freed->holding.ticks <= ticks)
            return freed;
    }
    return NULL;
}

MAY_RACE void history_add_tensor(unsigned device, uint64_t address, uint64_t bytes, uint64_t ticks, bool is_freed) {
    changes[device][change_counts[device]++ % TENSOR_CHANGES] =
        (struct tensor_change){address, ticks, is_freed ? -(int64_t)bytes : (int64_t)bytes};
}

MAY_RACE uint64_t history_tensor_freed_at(unsigned device, uint64_t address, uint64_t ticks) {
    uint64_t count = change_counts[device];
    for (uint64_t back = 1; back <= TENSOR_CHANGES && back <= count; back++) {
        struct tensor_change change = changes[device][(count - back) % TENSOR_CHANGES];
        if (change.ticks <= ticks &&
            address - change.address < (uint64_t)(change.bytes < 0 ? -change.bytes : change.bytes))
            return change.bytes < 0 ? change.ticks : 0;
    }
    return 0;
}

void history_after_fork(void) {
    free_count = 0;
    memset(change_counts, 0, sizeof change_counts);
}
