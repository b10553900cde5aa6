/* The client's activity buffers: when they are asked for, and when they come back. */
#include "cupti/profiler.h"

#define CALLBACK_RULE "cuda-call-in-cupti-callback"

struct buffer {
    uint8_t *bytes;
    size_t capacity, used;
    struct entry {
        size_t offset;
        uint64_t end;
    } *entries;
    size_t count, most_records; /* The second is 0 for as many as fit. */
    uint64_t end;               /* When the last of its records finishes. */
    bool full;
    struct buffer *next;
};

static _Atomic CUpti_BuffersCallbackRequestFunc request_buffer;
static _Atomic CUpti_BuffersCallbackCompleteFunc complete_buffer;
static _Atomic bool enabled[CUPTI_ACTIVITY_KIND_COUNT];
static _Atomic bool has_been_disabled;
static _Atomic size_t dropped;
static struct buffer *buffers; /* Newest first. */

bool activity_is_enabled(CUpti_ActivityKind kind) {
    return enabled[kind];
}

bool activity_is_in_later_run(void) {
    return has_been_disabled;
}

static struct buffer *ask_for_buffer(void) {
    uint8_t *bytes = NULL;
    size_t capacity = 0, record_limit = 0;
    SIM_CALL_BACK(CALLBACK_RULE, request_buffer(&bytes, &capacity, &record_limit));
    if (!bytes || (uintptr_t)bytes % ACTIVITY_RECORD_ALIGNMENT || capacity < sizeof(kernel_record)) {
        sim_violation("cupti-bad-buffer");
        return NULL;
    }
    struct buffer *buffer = sim_allocate(sizeof *buffer);
    *buffer = (struct buffer){.bytes = bytes, .capacity = capacity, .most_records = record_limit};
    const size_t most = record_limit ? record_limit : capacity / sizeof(CUpti_ActivityExternalCorrelation);
    buffer->entries = sim_allocate(most * sizeof *buffer->entries);
    return buffer;
}

static void reverse_records(struct buffer *buffer) {
    uint8_t *original = memcpy(sim_allocate(buffer->used), buffer->bytes, buffer->used);
    for (size_t i = 0; i < buffer->count; i++) {
        const size_t offset = buffer->entries[i].offset,
                     size = record_size(((CUpti_Activity *)(original + offset))->kind);
        memcpy(buffer->bytes + buffer->used - offset - size, original + offset, size);
    }
    free(original);
}

static void complete(struct buffer *buffer) {
    const uint64_t now = sim_now();
    for (size_t i = 0; i < buffer->count; i++)
        if (buffer->entries[i].end > now)
            record_clear_times((CUpti_Activity *)(buffer->bytes + buffer->entries[i].offset), false);
    if (quirks.reordered)
        reverse_records(buffer);
    SIM_CALL_BACK(CALLBACK_RULE, complete_buffer(NULL, 0, buffer->bytes, buffer->capacity, buffer->used));
    free(buffer->entries);
    free(buffer);
}

enum selection {
    FULL_AND_FINISHED,
    FINISHED,
    EVERYTHING
};

/* Returns the chosen buffers, oldest first. */
static struct buffer *take(enum selection selection) {
    LOCKED(&cupti_lock);
    const uint64_t now = sim_now();
    struct buffer *taken = NULL;
    for (struct buffer **link = &buffers; *link;) {
        struct buffer *buffer = *link;
        const bool is_lost = quirks.mute_after_fault && buffer->end == NEVER;
        if (!is_lost && (selection == EVERYTHING || (buffer->end <= now && (buffer->full || selection == FINISHED)))) {
            *link = buffer->next;
            buffer->next = taken;
            taken = buffer;
        } else {
            link = &buffer->next;
        }
    }
    return taken;
}

static void deliver(enum selection selection) {
    if (selection != EVERYTHING && quirks.late)
        return;
    for (struct buffer *buffer = take(selection), *next; buffer; buffer = next) {
        next = buffer->next;
        complete(buffer);
    }
}

static bool append(struct buffer *fresh, const CUpti_Activity *record, uint64_t end, bool untimed) {
    LOCKED(&cupti_lock);
    if (fresh) {
        fresh->next = buffers;
        buffers = fresh;
    }
    struct buffer *buffer = buffers;
    const size_t size = record_size(record->kind);
    if (buffer && buffer->used + size > buffer->capacity)
        buffer->full = true;
    if (!buffer || buffer->full)
        return false;
    CUpti_Activity *copy = memcpy(buffer->bytes + buffer->used, record, size);
    if (untimed)
        record_clear_times(copy, true);
    buffer->entries[buffer->count++] = (struct entry){buffer->used, end};
    buffer->used += size;
    buffer->end = MAX(buffer->end, end);
    buffer->full = buffer->count == buffer->most_records;
    return true;
}

static bool is_every(uint64_t period, uint64_t number) {
    return period && number && number % period == 0;
}

void activity_add(const void *record, uint64_t end) {
    static _Atomic uint64_t device_records;
    if (!enabled[((const CUpti_Activity *)record)->kind] || !request_buffer)
        return;
    const uint64_t number = end ? ++device_records : 0;
    if (is_every(quirks.drop_every, number)) {
        dropped++;
        return;
    }
    const bool untimed = is_every(quirks.zero_every, number);
    if (append(NULL, record, end, untimed))
        return;
    deliver(FULL_AND_FINISHED);
    struct buffer *fresh = ask_for_buffer();
    if (!fresh || !append(fresh, record, end, untimed))
        dropped++;
}

static bool is_in_use(void) {
    LOCKED(&cupti_lock);
    return buffers || enabled[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL];
}

/* A second client gets no error. It simply receives the first one's buffers. */
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc completed) {
    CUPTI_CALL();
    if (!request || !completed)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (complete_buffer && complete_buffer != completed && is_in_use())
        sim_violation("cupti-taken-over");
    complete_buffer = completed;
    request_buffer = request;
    return CUPTI_SUCCESS;
}

static CUptiResult set_enabled(CUpti_ActivityKind kind, bool on) {
    if (kind <= CUPTI_ACTIVITY_KIND_INVALID || kind >= CUPTI_ACTIVITY_KIND_COUNT)
        return CUPTI_ERROR_INVALID_KIND;
    enabled[kind] = on;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    CUPTI_CALL();
    if (kind == CUPTI_ACTIVITY_KIND_KERNEL)
        sim_violation("cupti-serialises-kernels");
    session_attach();
    return set_enabled(kind, true);
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
    CUPTI_CALL();
    has_been_disabled = true;
    return set_enabled(kind, false);
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    CUPTI_CALL();
    deliver(flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED ? EVERYTHING : FINISHED);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream_id, size_t *count) {
    CUPTI_CALL();
    *count = atomic_exchange(&dropped, 0);
    return CUPTI_SUCCESS;
}
