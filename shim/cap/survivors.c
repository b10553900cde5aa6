#include "shim/cap/survivors.h"

#include "common/format.h"
#include "common/varint.h"
#include "shim/base/pages.h"
#include "shim/cap/relevance.h"
#include "shim/store/log.h"

/* A stored call: this, then its four payloads. It takes more room than its events, so it can stand for them. */
struct stored {
    uint64_t ticks, maker;
    uint32_t tid;
    int16_t device;
    uint16_t function, lane;
    uint16_t sizes[4];
    uint8_t reason;
    struct verdict verdict;
    uint8_t padding[7];
    uint8_t payloads[];
};

enum {
    SPARE_BYTES = 256 << 10,
    LARGEST_CAPACITY = MOST_CARRY_SLOTS * SLOT_PAYLOAD + SPARE_BYTES
};

static struct {
    uint8_t *bytes;
    size_t capacity, used;
    uint32_t *order; /* offsets into `bytes` */
    uint32_t count;
} store;

static size_t order_size(void) {
    return 2 * (LARGEST_CAPACITY / sizeof(struct stored)) * sizeof *store.order;
}

bool survivors_start(size_t budget) {
    store.capacity = budget + SPARE_BYTES;
    if (!store.bytes)
        store.bytes = pages_map(LARGEST_CAPACITY + VARINT_MAX);
    if (!store.order)
        store.order = pages_map(order_size());
    return store.bytes && store.order;
}

static struct stored *stored_at(uint32_t position) {
    return (struct stored *)(store.bytes + store.order[position]);
}

static size_t stored_size(size_t payloads) {
    return (sizeof(struct stored) + payloads + 7) & ~(size_t)7;
}

static size_t size_of(const struct stored *call) {
    return stored_size((size_t)call->sizes[0] + call->sizes[1] + call->sizes[2] + call->sizes[3]);
}

static struct survivor unpack(const struct stored *call) {
    const uint8_t *result = call->payloads + call->sizes[0];
    return (struct survivor){call->ticks,
                             function_by_id(call->function),
                             call->tid,
                             call->device,
                             {call->payloads, call->sizes[0]},
                             {result, call->sizes[1]},
                             {result + call->sizes[1], call->sizes[2]},
                             {result + call->sizes[1] + call->sizes[2], call->sizes[3]},
                             call->reason,
                             call->maker,
                             call->lane};
}

bool survivors_add(const struct survivor *call) {
    const struct piece pieces[] = {call->arguments, call->result, call->plan, call->context};
    size_t size = stored_size(pieces[0].size + pieces[1].size + pieces[2].size + pieces[3].size);
    if (store.used + size > store.capacity)
        return false;
    struct stored *stored = (struct stored *)(store.bytes + store.used);
    *stored = (struct stored){.ticks = call->ticks,
                              .maker = call->maker,
                              .tid = call->tid,
                              .lane = call->lane,
                              .device = (int16_t)call->device,
                              .function = (uint16_t)call->function->id,
                              .reason = (uint8_t)call->reason};
    uint8_t *at = stored->payloads;
    for (int i = 0; i < 4; i++) {
        stored->sizes[i] = (uint16_t)pieces[i].size;
        if (pieces[i].size)
            at = mempcpy(at, pieces[i].bytes, pieces[i].size);
    }
    store.order[store.count++] = (uint32_t)store.used;
    store.used += size;
    return true;
}

static uint64_t ticks_at(uint32_t offset) {
    return ((const struct stored *)(store.bytes + offset))->ticks;
}

static uint32_t end_of_run(uint32_t start) {
    uint32_t end = start < store.count ? start + 1 : start;
    while (end < store.count && ticks_at(store.order[end - 1]) <= ticks_at(store.order[end]))
        end++;
    return end;
}

/* Merges the runs that are in order already: one for each block. qsort may allocate, and is not stable. */
static void sort_by_time(void) {
    uint32_t *merged = store.order + order_size() / sizeof *store.order / 2;
    while (end_of_run(0) < store.count) {
        for (uint32_t start = 0; start < store.count;) {
            uint32_t middle = end_of_run(start), end = end_of_run(middle), left = start, right = middle;
            for (; start < end; start++) {
                bool from_left =
                    right == end || (left < middle && ticks_at(store.order[left]) <= ticks_at(store.order[right]));
                merged[start] = store.order[from_left ? left++ : right++];
            }
        }
        memcpy(store.order, merged, store.count * sizeof *merged);
    }
}

static void compact(void) {
    size_t used = 0;
    store.count = 0;
    for (size_t offset = 0, size; offset < store.used; offset += size) {
        const struct stored *call = (const struct stored *)(store.bytes + offset);
        size = size_of(call);
        if (call->verdict.kept) {
            memmove(store.bytes + used, call, size);
            store.order[store.count++] = (uint32_t)used;
            used += size;
        }
    }
    store.used = used;
}

void survivors_prune(void) {
    sort_by_time();
    relevance_begin(store.count);
    for (uint32_t position = store.count; position--;) {
        struct survivor call = unpack(stored_at(position));
        relevance_judge(&call, &stored_at(position)->verdict);
    }
    relevance_end();
    compact();
}

size_t survivors_size(void) {
    return store.used;
}

void survivors_each(survivor_visitor *visit, void *context) {
    sort_by_time();
    for (uint32_t position = 0; position < store.count; position++) {
        struct survivor call = unpack(stored_at(position));
        visit(&call, context);
    }
}

enum worth {
    WORTH_LEAST,
    WORTH_LITTLE,
    WORTH_MEMORY,
    WORTH_MOST
};

static enum worth worth_of(const struct stored *call) {
    if (call->verdict.is_superseded)
        return WORTH_LEAST;
    bool is_memory =
        function_by_id(call->function)->traits & (TRAIT_MEMORY | TRAIT_MAPS | TRAIT_UNMAPS | TRAIT_RESETS_DEVICE);
    return call->reason == SURVIVES_AS_FAILURE ? WORTH_MOST : is_memory ? WORTH_MEMORY : WORTH_LITTLE;
}

void survivors_remove_oldest(size_t size, survivor_visitor *visit, void *context) {
    size_t of_little_worth = 0;
    sort_by_time();
    for (uint32_t position = 0; position < store.count; position++)
        of_little_worth += worth_of(stored_at(position)) <= WORTH_LITTLE ? size_of(stored_at(position)) : 0;
    enum worth kept = of_little_worth < size ? WORTH_MOST : WORTH_MEMORY;
    for (uint32_t position = 0; position < store.count && size_of(stored_at(position)) <= size; position++) {
        if (worth_of(stored_at(position)) >= kept)
            continue;
        struct survivor call = unpack(stored_at(position));
        visit(&call, context);
        size -= size_of(stored_at(position));
        stored_at(position)->verdict.kept = false;
    }
    compact();
}

uint64_t survivors_forget_beyond(size_t size) {
    if (store.used <= size)
        return 0;
    uint32_t forgotten = 0;
    size_t left = store.used;
    sort_by_time();
    for (enum worth worth = WORTH_LEAST; left > size; worth++)
        for (uint32_t position = 0; position < store.count && left > size; position++)
            if (worth_of(stored_at(position)) == worth) {
                stored_at(position)->verdict.kept = false;
                left -= size_of(stored_at(position));
                forgotten++;
            }
    compact();
    return forgotten;
}

void survivors_after_fork(void) {
    pages_unmap(store.bytes, LARGEST_CAPACITY + VARINT_MAX);
    pages_unmap(store.order, order_size());
    store.bytes = NULL;
    store.order = NULL;
    store.used = store.count = 0;
}
