#include "shim/record/survivors.h"

#include "common/varint.h"
#include "shim/base/pages.h"

/* A stored call: this, then its three payloads. It takes more room than its events, so it can stand for them. */
struct stored {
    uint64_t ticks;
    uint32_t tid;
    int16_t device;
    uint16_t function;
    uint16_t sizes[3];
    bool kept;
    bool follows_unseen_creation; /* a destruction that comes after another of its handle, with no creation between */
    uint8_t padding[16];
    uint8_t payloads[];
};

/* What the walk from the newest call to the oldest knows of one handle, or of one attribute of one handle. */
struct sighting {
    uint64_t key;
    uint32_t epoch;   /* a handle's changes at each reference to it; an attribute's is that of its last setter */
    uint32_t destroy; /* 1 + the position of a destruction whose creation has not been reached */
    bool unwanted, destroy_is_last_call;
};

enum {
    SPARE_BYTES = 256 << 10,
    MOST_SIGHTINGS = 1 << 17
};

static struct {
    uint8_t *bytes;
    size_t capacity, used;
    uint32_t *order; /* offsets into `bytes` */
    uint32_t count;
    struct sighting *sightings;
    size_t sighting_capacity;
    struct sighting overflow;
    struct argument arguments[MAX_PARAMETERS];
} store;

static size_t order_size(void) {
    return 2 * (store.capacity / sizeof(struct stored)) * sizeof *store.order;
}

bool survivors_start(size_t budget) {
    store.capacity = budget + SPARE_BYTES;
    if (!store.bytes)
        store.bytes = pages_map(store.capacity + VARINT_MAX);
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
    return stored_size((size_t)call->sizes[0] + call->sizes[1] + call->sizes[2]);
}

static struct survivor unpack(const struct stored *call) {
    const uint8_t *result = call->payloads + call->sizes[0];
    return (struct survivor){call->ticks,
                             function_by_id(call->function),
                             call->tid,
                             call->device,
                             {call->payloads, call->sizes[0]},
                             {result, call->sizes[1]},
                             {result + call->sizes[1], call->sizes[2]}};
}

bool survivors_add(const struct survivor *call) {
    const struct piece pieces[] = {call->arguments, call->result, call->plan};
    size_t size = stored_size(pieces[0].size + pieces[1].size + pieces[2].size);
    if (store.used + size > store.capacity)
        return false;
    struct stored *stored = (struct stored *)(store.bytes + store.used);
    *stored = (struct stored){.ticks = call->ticks,
                              .tid = call->tid,
                              .device = (int16_t)call->device,
                              .function = (uint16_t)call->function->id};
    uint8_t *at = stored->payloads;
    for (int i = 0; i < 3; i++) {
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

static uint64_t mix(uint64_t a, uint64_t b) {
    uint64_t mixed = (a ^ (a >> 29) ^ (b * 0xbf58476d1ce4e5b9)) * 0x9e3779b97f4a7c15;
    return (mixed ^ (mixed >> 32)) | 1ULL << 63;
}

/* When the table is crowded, a handle counts as live and an attribute as unseen, which only keeps more. */
static struct sighting *sighting_of(uint64_t key) {
    for (size_t i = 0; i < 64 && store.sightings; i++) {
        struct sighting *sighting = &store.sightings[(key + i) & (store.sighting_capacity - 1)];
        if (!sighting->key)
            sighting->key = key;
        if (sighting->key == key)
            return sighting;
    }
    store.overflow = (struct sighting){0};
    return &store.overflow;
}

/* The runtime and the driver each report the same allocation, so a handle is one family's. */
static uint64_t handle_key(const struct function *function, uint64_t handle) {
    return mix(handle, function->signature->family);
}

/* Visits the handles among the arguments other than the subject, until a visit returns true. */
static bool any_reference(const struct function *function, bool (*visit)(struct sighting *handle)) {
    const struct signature *signature = function->signature;
    for (int i = 0; i < signature->parameter_count; i++) {
        const struct argument *argument = &store.arguments[i];
        if (i == signature->subject || !function_holds_handles(function, i, store.arguments))
            continue;
        bool by_value = signature->parameters[i].access == ACCESS_VALUE;
        for (size_t at = 0; by_value ? !at : at + 8 <= argument->size; at += 8) {
            uint64_t handle = argument->value;
            if (!by_value)
                memcpy(&handle, argument->bytes + at, 8);
            if (handle && visit(sighting_of(handle_key(function, handle))))
                return true;
        }
    }
    return false;
}

static bool is_wanted(struct sighting *handle) {
    return !handle->unwanted;
}

/* The object is needed as it was at this moment, whatever was done to it later. */
static bool want(struct sighting *handle) {
    handle->unwanted = false;
    handle->epoch++;
    return false;
}

static uint64_t split_and_find_subject(const struct survivor *call) {
    const struct signature *signature = call->function->signature;
    const uint8_t *outputs = call->result.bytes, *end = outputs + call->result.size;
    uint64_t result, subject = 0;
    arguments_split(signature, call->arguments.bytes, call->arguments.bytes + call->arguments.size, store.arguments);
    varint_take(&outputs, end, &result);
    arguments_add_outputs(signature, outputs, end, store.arguments);
    const struct argument *argument = &store.arguments[signature->subject];
    if (signature->parameters[signature->subject].access == ACCESS_VALUE)
        return argument->value;
    if (argument->bytes)
        memcpy(&subject, argument->bytes, argument->size < 8 ? argument->size : 8);
    return subject;
}

static bool is_latest_of_its_attribute(const struct function *function, uint64_t key, uint32_t epoch) {
    int attribute = function->signature->key;
    struct sighting *seen =
        sighting_of(mix(mix(key, function->id), attribute < 0 ? 0 : store.arguments[attribute].value));
    bool latest = seen->epoch != epoch + 1;
    seen->epoch = epoch + 1;
    return latest;
}

/*
 * A destruction stays unless its creation turns up and goes: that may lie in the head, or in another thread's lane
 * still. Of several in a row the first stays, and the last, which no older creation may then take with it.
 */
static void judge_destruction(uint32_t position, struct sighting *handle) {
    struct stored *stored = stored_at(position);
    bool is_last_call = !handle->epoch;
    if (handle->destroy) {
        struct stored *later = stored_at(handle->destroy - 1);
        later->kept = later->follows_unseen_creation = handle->destroy_is_last_call;
    }
    bool stays = is_last_call && stored->follows_unseen_creation;
    *handle = (struct sighting){handle->key, handle->epoch + 1, stays ? 0 : position + 1, true, is_last_call};
    stored->kept = true;
}

/* The last reset of a device ends all that earlier ones did. */
static bool is_latest_reset(const struct survivor *call) {
    const uint8_t *at = call->arguments.bytes;
    uint64_t device;
    if (!varint_take(&at, at + call->arguments.size, &device))
        device = (uint64_t)call->device;
    return !sighting_of(mix(mix(0, call->function->id), device))->epoch++;
}

static void judge(uint32_t position) {
    struct stored *stored = stored_at(position);
    struct survivor call = unpack(stored);
    if (call.function->resets_device) {
        stored->kept = is_latest_reset(&call);
        return;
    }
    uint64_t subject = split_and_find_subject(&call), key = handle_key(call.function, subject);
    struct sighting *handle = sighting_of(key);
    switch (subject ? call.function->signature->role : ROLE_NONE) {
    case ROLE_DESTROY:
        judge_destruction(position, handle);
        return;
    case ROLE_CREATE:
        stored->kept = !handle->unwanted;
        if (handle->destroy)
            stored_at(handle->destroy - 1)->kept = stored->kept;
        *handle = (struct sighting){handle->key, handle->epoch + 1, 0, true, false};
        break;
    case ROLE_GET:
        if (any_reference(call.function, is_wanted)) {
            stored->kept = true;
            want(sighting_of(key));
            break;
        }
        __attribute__((fallthrough));
    case ROLE_SET:
        stored->kept = !handle->unwanted && is_latest_of_its_attribute(call.function, key, handle->epoch);
        break;
    default:
        stored->kept = false;
    }
    if (stored->kept)
        any_reference(call.function, want);
}

static void judge_all(void) {
    for (store.sighting_capacity = 1024; store.sighting_capacity < 2 * (size_t)store.count;)
        store.sighting_capacity *= 2;
    if (store.sighting_capacity > MOST_SIGHTINGS)
        store.sighting_capacity = MOST_SIGHTINGS;
    store.sightings = pages_map(store.sighting_capacity * sizeof *store.sightings);
    for (uint32_t position = store.count; position--;)
        judge(position);
    pages_unmap(store.sightings, store.sighting_capacity * sizeof *store.sightings);
}

static void compact(void) {
    size_t used = 0;
    store.count = 0;
    for (size_t offset = 0, size; offset < store.used; offset += size) {
        const struct stored *call = (const struct stored *)(store.bytes + offset);
        size = size_of(call);
        if (call->kept) {
            memmove(store.bytes + used, call, size);
            store.order[store.count++] = (uint32_t)used;
            used += size;
        }
    }
    store.used = used;
}

void survivors_prune(void) {
    sort_by_time();
    judge_all();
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

void survivors_remove_oldest(size_t size, survivor_visitor *visit, void *context) {
    sort_by_time();
    for (uint32_t position = 0; position < store.count && size_of(stored_at(position)) <= size; position++) {
        struct survivor call = unpack(stored_at(position));
        visit(&call, context);
        size -= size_of(stored_at(position));
        stored_at(position)->kept = false;
    }
    compact();
}

uint64_t survivors_forget_beyond(size_t size) {
    if (store.used <= size)
        return 0;
    uint32_t forgotten = 0;
    sort_by_time();
    for (size_t left = store.used; left > size; left -= size_of(stored_at(forgotten++)))
        stored_at(forgotten)->kept = false;
    compact();
    return forgotten;
}

void survivors_after_fork(void) {
    pages_unmap(store.bytes, store.capacity + VARINT_MAX);
    pages_unmap(store.order, order_size());
    store.bytes = NULL;
    store.order = NULL;
    store.used = store.count = 0;
}
