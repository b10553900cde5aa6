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
    return capture && capture->invalidated ? fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, NULL) : CUDA_SUCCESS;
}

struct moment stream_ready_moment(CUstream stream) {
    CUcontext context = stream->owner.context;
    if (stream == &context->legacy_stream)
        return context->blocking_tail;
    return stream->flags & CU_STREAM_NON_BLOCKING ? stream->tail : later_of(stream->tail, context->legacy_stream.tail);
}

static void advance(struct moment *tail, struct moment moment) {
    tail->wall = MAX(tail->wall, moment.wall);
    tail->host_function = MAX(tail->host_function, moment.host_function);
}

void stream_advance(CUstream stream, struct moment moment) {
    advance(&stream->tail, moment);
    advance(&stream->owner.context->tail, moment);
    if (!(stream->flags & CU_STREAM_NON_BLOCKING))
        advance(&stream->owner.context->blocking_tail, moment);
}

CUresult stream_synchronize(CUstream stream) {
    TRY(driver_check());
    LOCKED(&driver_lock);
    TRY(stream_use(&stream));
    if (capture_of(stream))
        return capture_invalidate(stream->capture, "wait-during-capture", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    TRY(capture_check_unsafe_call());
    return work_wait(stream->owner.context, stream_ready_moment(stream));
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
        return fail(CUDA_ERROR_INVALID_HANDLE, NULL);
    TRY(owned_check(&stream->owner));
    stream->owner.destroyed = true;
    free(stream->queue);
    stream->queue = NULL;
    return CUDA_SUCCESS;
}
