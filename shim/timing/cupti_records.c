#include "shim/timing/cupti_records.h"

#include "shim/timing/cupti_layout.h"

enum {
    BUCKETS = 1 << 14,
    WAYS = 4,
    RUN_OF_IDS = 1024
};

/* An entry stays after it is used, since all the nodes of a graph share their launch's id. */
static struct correlation {
    uint32_t id;
    struct submission submission;
} correlations[BUCKETS][WAYS];

/* Close ids get close buckets, which the processor fetches ahead. Each run of them starts somewhere else. */
static struct correlation *bucket_of(uint32_t id) {
    return correlations[(id + (id / RUN_OF_IDS * 2654435769U >> 18)) % BUCKETS];
}

void correlation_add(uint32_t id, struct submission submission) {
    struct correlation *bucket = bucket_of(id), *oldest = bucket;
    for (int way = 1; way < WAYS && LOAD(oldest->id); way++)
        if (!LOAD(bucket[way].id) || id - LOAD(bucket[way].id) > id - LOAD(oldest->id))
            oldest = &bucket[way];
    STORE(oldest->id, 0);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    oldest->submission = submission;
    STORE(oldest->id, id);
}

static bool find_submission(uint32_t id, struct submission *found) {
    for (struct correlation *entry = bucket_of(id); id && entry < bucket_of(id) + WAYS; entry++) {
        if (LOAD(entry->id) != id)
            continue;
        struct submission submission = entry->submission;
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (LOAD(entry->id) != id)
            break;
        *found = submission;
        return true;
    }
    return false;
}

static bool is_forgotten(uint32_t id) {
    for (struct correlation *entry = bucket_of(id); entry < bucket_of(id) + WAYS; entry++)
        if (!LOAD(entry->id) || (int32_t)(LOAD(entry->id) - id) < 0)
            return false;
    return true;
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

static void read_kernel(const uint8_t *bytes, struct record *record) {
    struct activity_event *activity = &record->activity;
    activity->work = ACTIVITY_KERNEL;
    activity->device_plus_one = word_at(bytes, KERNEL_DEVICE) + 1;
    activity->stream = word_at(bytes, KERNEL_STREAM);
    for (size_t axis = 0; axis < 3; axis++) {
        activity->grid[axis] = word_at(bytes, KERNEL_GRID + 4 * axis);
        activity->block[axis] = word_at(bytes, KERNEL_BLOCK + 4 * axis);
    }
    record->name = (const char *)long_at(bytes, KERNEL_NAME);
    record->node = long_at(bytes, KERNEL_NODE);
    record->graph_id = word_at(bytes, KERNEL_GRAPH);
    uint32_t id = record->correlation = word_at(bytes, KERNEL_CORRELATION);
    record->is_tied = find_submission(id, &record->submission);
    if (record->is_tied ? !record->submission.seen : record->node || !is_forgotten(id))
        activity->seen = LAUNCH_UNSEEN;
    else
        activity->seen = record->submission.seen;
}

static void read_transfer(const uint8_t *bytes, uint32_t kind, struct record *record) {
    struct activity_event *activity = &record->activity;
    activity->work = kind == KIND_MEMSET ? ACTIVITY_MEMSET : ACTIVITY_COPY;
    activity->device_plus_one = word_at(bytes, COPY_DEVICE) + 1;
    activity->stream = word_at(bytes, COPY_STREAM);
    activity->bytes = long_at(bytes, COPY_BYTES);
    record->correlation = word_at(bytes, kind == KIND_PEER_MEMCPY ? PEER_COPY_CORRELATION : COPY_CORRELATION);
    record->node = kind == KIND_PEER_MEMCPY ? 0 : long_at(bytes, COPY_NODE);
    record->graph_id = record->node ? word_at(bytes, COPY_GRAPH) : 0;
    record->is_tied =
        find_submission(record->correlation, &record->submission) ||
        (kind == KIND_MEMCPY && find_submission(word_at(bytes, COPY_RUNTIME_CORRELATION), &record->submission));
}

enum record_outcome cupti_record_read(const uint8_t *bytes, struct record *record) {
    uint32_t kind = word_at(bytes, 0);
    *record = (struct record){.activity.source = SOURCE_CUPTI};
    if (kind == KIND_CONCURRENT_KERNEL)
        read_kernel(bytes, record);
    else if (kind == KIND_MEMCPY || kind == KIND_MEMSET || kind == KIND_PEER_MEMCPY)
        read_transfer(bytes, kind, record);
    else
        return RECORD_OTHER;

    uint64_t start = long_at(bytes, RECORD_START), end = long_at(bytes, RECORD_END);
    record->activity.start_ticks = start;
    record->activity.nanoseconds = end - start;
    record->is_running = start && !end;
    return start > 0 && start < end ? RECORD_TIMED : RECORD_UNTIMED;
}
