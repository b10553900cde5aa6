#include "shim/timing/cupti_records.h"

#include "shim/timing/cupti_layout.h"

enum {
    BUCKETS = 1 << 14,
    WAYS = 4,
    RUN_OF_IDS = 1024
};

/* An entry stays after it is used, since all the nodes of a graph share their launch's id. */
static struct correlation {
    uint32_t id, lane_plus_one, kernel_plus_one;
    uint64_t serial;
} correlations[BUCKETS][WAYS];

/* Close ids get close buckets, which the processor fetches ahead. Each run of them starts somewhere else. */
static struct correlation *bucket_of(uint32_t id) {
    return correlations[(id + (id / RUN_OF_IDS * 2654435769U >> 18)) % BUCKETS];
}

void correlation_add(uint32_t id, struct origin origin, uint32_t kernel_plus_one) {
    struct correlation *bucket = bucket_of(id), *oldest = bucket;
    for (int way = 1; way < WAYS && LOAD(oldest->id); way++)
        if (!LOAD(bucket[way].id) || id - LOAD(bucket[way].id) > id - LOAD(oldest->id))
            oldest = &bucket[way];
    STORE(oldest->id, 0);
    STORE(oldest->lane_plus_one, origin.lane_plus_one);
    STORE(oldest->serial, origin.serial);
    STORE(oldest->kernel_plus_one, kernel_plus_one);
    STORE(oldest->id, id);
}

static bool find_origin(uint32_t id, struct activity *activity) {
    for (struct correlation *entry = bucket_of(id); id && entry < bucket_of(id) + WAYS; entry++) {
        if (LOAD(entry->id) != id)
            continue;
        struct origin origin = {LOAD(entry->lane_plus_one), LOAD(entry->serial)};
        uint32_t kernel_plus_one = LOAD(entry->kernel_plus_one);
        if (LOAD(entry->id) != id)
            break;
        activity->lane_plus_one = origin.lane_plus_one;
        activity->serial = origin.serial;
        activity->kernel_plus_one = activity->kind == ACTIVITY_KERNEL ? kernel_plus_one : 0;
        return true;
    }
    return false;
}

static uint32_t word_at(const uint8_t *record, size_t offset) {
    uint32_t value;
    memcpy(&value, record + offset, sizeof value);
    return value;
}

static uint64_t long_at(const uint8_t *record, size_t offset) {
    uint64_t value;
    memcpy(&value, record + offset, sizeof value);
    return value;
}

static void read_kernel(const uint8_t *record, struct activity *activity, const char **name) {
    activity->kind = ACTIVITY_KERNEL;
    activity->device_plus_one = word_at(record, KERNEL_DEVICE) + 1;
    activity->stream = word_at(record, KERNEL_STREAM);
    for (size_t axis = 0; axis < 3; axis++) {
        activity->grid[axis] = word_at(record, KERNEL_GRID + 4 * axis);
        activity->block[axis] = word_at(record, KERNEL_BLOCK + 4 * axis);
    }
    *name = (const char *)long_at(record, KERNEL_NAME);
    find_origin(word_at(record, KERNEL_CORRELATION), activity);
}

static void read_transfer(const uint8_t *record, uint32_t kind, struct activity *activity) {
    activity->kind = kind == KIND_MEMSET ? ACTIVITY_MEMSET : ACTIVITY_COPY;
    activity->device_plus_one = word_at(record, COPY_DEVICE) + 1;
    activity->stream = word_at(record, COPY_STREAM);
    activity->bytes = long_at(record, COPY_BYTES);
    if (!find_origin(word_at(record, kind == KIND_PEER_MEMCPY ? PEER_COPY_CORRELATION : COPY_CORRELATION), activity) &&
        kind == KIND_MEMCPY)
        find_origin(word_at(record, COPY_RUNTIME_CORRELATION), activity);
}

enum record_outcome cupti_record_read(const uint8_t *record, struct activity *activity, const char **name) {
    uint32_t kind = word_at(record, 0);
    *activity = (struct activity){.source = SOURCE_CUPTI};
    *name = NULL;
    if (kind == KIND_CONCURRENT_KERNEL)
        read_kernel(record, activity, name);
    else if (kind == KIND_MEMCPY || kind == KIND_MEMSET || kind == KIND_PEER_MEMCPY)
        read_transfer(record, kind, activity);
    else
        return RECORD_OTHER;
    uint64_t start = long_at(record, RECORD_START), end = long_at(record, RECORD_END);
    activity->start_ticks = start;
    activity->nanoseconds = end - start;
    return start > 0 && start < end ? RECORD_TIMED : RECORD_UNTIMED;
}
