/* Activity records, in the newest layouts of the headers, as the real CUPTI writes them. */
#include "cupti/profiler.h"

#include <unistd.h>

static _Thread_local struct {
    uint64_t ids[64];
    size_t depth;
} external_ids[CUPTI_EXTERNAL_CORRELATION_KIND_SIZE];

size_t record_size(CUpti_ActivityKind kind) {
    switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        return sizeof(kernel_record);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        return sizeof(copy_record);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return sizeof(peer_copy_record);
    case CUPTI_ACTIVITY_KIND_MEMSET:
        return sizeof(memset_record);
    case CUPTI_ACTIVITY_KIND_DRIVER:
        return sizeof(CUpti_ActivityAPI);
    case CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION:
        return sizeof(CUpti_ActivityExternalCorrelation);
    default:
        return 0;
    }
}

void record_clear_times(CUpti_Activity *record, bool start_too) {
    if (record->kind == CUPTI_ACTIVITY_KIND_DRIVER || record->kind == CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION)
        return;
    /* All device records keep their times in the same place. */
    memset_record *timed = (memset_record *)record;
    timed->end = 0;
    if (start_too)
        timed->start = 0;
}

static uint8_t copy_kind(const struct sim_work *work) {
    if (work->source_device < 0)
        return work->target_device < 0 ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOH : CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
    if (work->target_device < 0)
        return CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
    return work->source_device == work->target_device ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOD
                                                      : CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
}

/* NVIDIA's notes say only that the id is wrong. Here it is that of the last graph which the first run saw. */
static uint32_t correlation_of(const struct sim_work *work) {
    static _Atomic uint32_t last_right;
    if (!quirks.stale_graph_ids || !work->graph_id)
        return work->correlation_id;
    if (!activity_is_in_later_run())
        last_right = work->correlation_id;
    return last_right;
}

#define ADD(Type, record_kind, ...)                                           \
    activity_add(&(Type){.kind = CUPTI_ACTIVITY_KIND_##record_kind,           \
                         .start = has_started ? client_time(work->start) : 0, \
                         .end = client_time(end),                             \
                         .deviceId = work->context.device,                    \
                         .contextId = work->context.id,                       \
                         .streamId = work->stream_id,                         \
                         .correlationId = correlation_of(work),               \
                         .graphId = work->graph_id,                           \
                         .graphNodeId = work->node,                           \
                         SOURCE_IDS(work->source_node) __VA_ARGS__},          \
                 end)

void records_add_work(const struct sim_work *work) {
    /* What is running when its context dies never ends, and what comes later never starts. */
    const bool is_cut_off = work->fault_time && work->start + work->duration >= work->fault_time;
    const bool has_started = !is_cut_off || work->start <= work->fault_time;
    const uint64_t end = is_cut_off ? NEVER : work->start + work->duration;
    if (work->kind == SIM_KERNEL)
        ADD(kernel_record, CONCURRENT_KERNEL, .name = quirks.nameless ? NULL : work->name, .registersPerThread = 32,
            .gridX = work->grid[0], .gridY = work->grid[1], .gridZ = work->grid[2], .blockX = work->block[0],
            .blockY = work->block[1], .blockZ = work->block[2], .dynamicSharedMemory = work->shared_bytes);
    else if (work->kind == SIM_MEMSET)
        ADD(memset_record, MEMSET, .value = work->value, .bytes = work->bytes);
    else if (copy_kind(work) == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP)
        ADD(peer_copy_record, MEMCPY2, .copyKind = copy_kind(work), .bytes = work->bytes,
            .srcDeviceId = work->source_device, .dstDeviceId = work->target_device);
    else
        ADD(copy_record, MEMCPY, .copyKind = copy_kind(work), .bytes = work->bytes);
}

/* A link to an external id is written only beside an API record. */
void records_add_call(const struct sim_submission *submission) {
    if (!activity_is_enabled(CUPTI_ACTIVITY_KIND_DRIVER))
        return;
    for (size_t kind = 0; kind < COUNT_OF(external_ids); kind++) {
        if (!external_ids[kind].depth)
            continue;
        const CUpti_ActivityExternalCorrelation link = {
            .kind = CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION,
            .externalKind = kind,
            .externalId = external_ids[kind].ids[external_ids[kind].depth - 1],
            .correlationId = submission->correlation_id,
        };
        activity_add(&link, 0);
    }
    const CUpti_ActivityAPI call = {
        .kind = CUPTI_ACTIVITY_KIND_DRIVER,
        .cbid = submission->callback_id,
        .start = client_time(submission->start),
        .end = client_time(sim_now()),
        .processId = getpid(),
        .threadId = (uint32_t)pthread_self(),
        .correlationId = submission->correlation_id,
        .returnValue = submission->status,
    };
    activity_add(&call, 0);
}

CUptiResult cuptiActivityPushExternalCorrelationId(CUpti_ExternalCorrelationKind kind, uint64_t id) {
    CUPTI_CALL();
    if (kind >= COUNT_OF(external_ids) || external_ids[kind].depth == COUNT_OF(external_ids->ids))
        return CUPTI_ERROR_INVALID_PARAMETER;
    external_ids[kind].ids[external_ids[kind].depth++] = id;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityPopExternalCorrelationId(CUpti_ExternalCorrelationKind kind, uint64_t *id) {
    CUPTI_CALL();
    if (kind >= COUNT_OF(external_ids))
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (!external_ids[kind].depth)
        return CUPTI_ERROR_QUEUE_EMPTY;
    external_ids[kind].depth--;
    SET_OPTIONAL(id, external_ids[kind].ids[external_ids[kind].depth]);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t size, CUpti_Activity **record) {
    SIM_CALL();
    uint8_t *next = *record ? (uint8_t *)*record + record_size((*record)->kind) : buffer;
    if (next >= buffer + size)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    if (!record_size(((CUpti_Activity *)next)->kind))
        return CUPTI_ERROR_INVALID_KIND;
    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}
