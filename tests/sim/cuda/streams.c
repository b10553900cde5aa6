/* Streams, and the order that the default streams impose on them. */
#include "cuda/driver.h"

static _Thread_local CUstream per_thread_streams[MAX_DEVICES];

uint32_t stream_new_id(void) {
    static uint32_t last_id;
    return ++last_id;
}

static CUstream create(unsigned flags, int priority) {
    CUstream stream = sim_allocate(sizeof *stream);
    *stream = (struct CUstream_st){
        .owner = owned_by_current_context(), .id = stream_new_id(), .flags = flags, .priority = priority};
    return stream;
}

CUresult stream_resolve(CUstream *stream) {
    if (*stream != CU_STREAM_LEGACY && *stream != CU_STREAM_PER_THREAD)
        return owned_check(*stream ? &(*stream)->owner : NULL);
    TRY(context_check());
    CUcontext context = sim_thread.context;
    if (*stream == CU_STREAM_LEGACY) {
        *stream = &context->legacy_stream;
        return CUDA_SUCCESS;
    }
    CUstream *own = &per_thread_streams[context->shared.device];
    if (!*own || (*own)->owner.context_id != context->shared.id)
        *own = create(CU_STREAM_DEFAULT, 0);
    *stream = *own;
    return CUDA_SUCCESS;
}

CUresult stream_use(CUstream *stream) {
    TRY(stream_resolve(stream));
    struct capture *capture = capture_implied_by(*stream);
    if (capture)
        return capture_invalidate(capture, "legacy-stream-during-capture", CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    capture = capture_of(*stream);
    return capture && capture->invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

uint64_t stream_ready_time(CUstream stream) {
    CUcontext context = stream->owner.context;
    if (stream == &context->legacy_stream)
        return context->blocking_tail;
    if (stream->flags & CU_STREAM_NON_BLOCKING)
        return stream->tail.wall;
    return MAX(stream->tail.wall, context->legacy_stream.tail.wall);
}

void stream_advance(CUstream stream, uint64_t wall) {
    CUcontext context = stream->owner.context;
    stream->tail.wall = MAX(stream->tail.wall, wall);
    context->tail = MAX(context->tail, wall);
    if (!(stream->flags & CU_STREAM_NON_BLOCKING))
        context->blocking_tail = MAX(context->blocking_tail, wall);
}

CUresult stream_synchronize(CUstream stream) {
    uint64_t end;
    TRY(driver_check());
    {
        LOCKED(&driver_lock);
        TRY(stream_use(&stream));
        if (capture_of(stream))
            return capture_invalidate(stream->capture, "wait-during-capture", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        TRY(capture_check_unsafe_call());
        end = stream_ready_time(stream);
    }
    return work_wait(stream->owner.context, end);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    CONTEXT_CALL();
    *stream = create(flags, 0);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
    CONTEXT_CALL();
    *stream = create(flags, priority);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    DRIVER_CALL();
    if (!stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(owned_check(&stream->owner));
    stream->owner.destroyed = true;
    return CUDA_SUCCESS;
}
