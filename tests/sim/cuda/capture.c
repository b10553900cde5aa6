/* Stream capture, and the calls that invalidate one. */
#include "cuda/driver.h"

static struct capture *open_captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

struct capture *capture_of(CUstream stream) {
    return stream->capture && stream->capture->open ? stream->capture : NULL;
}

CUresult capture_invalidate(struct capture *capture, const char *rule, CUresult status) {
    sim_violation(rule);
    capture->invalidated = true;
    return status;
}

struct capture *capture_implied_by(CUstream stream) {
    for (struct capture *capture = open_captures; capture; capture = capture->next_open)
        if (capture->has_blocking_stream && stream == &capture->origin->owner.context->legacy_stream)
            return capture;
    return NULL;
}

CUresult capture_check_unsafe_call(void) {
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_SUCCESS;
    for (struct capture *capture = open_captures; capture; capture = capture->next_open) {
        const bool forbidden =
            pthread_equal(capture->thread, pthread_self())
                ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
        if (forbidden)
            return capture_invalidate(capture, "unsafe-call-during-capture", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    return CUDA_SUCCESS;
}

/* Waiting for a whole context includes its capturing streams, whatever the thread and its mode. */
CUresult capture_check_context_wait(CUcontext context) {
    for (struct capture *capture = open_captures; capture; capture = capture->next_open)
        if (capture->origin->owner.context == context)
            return capture_invalidate(capture, "wait-during-capture", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return CUDA_SUCCESS;
}

CUresult capture_begin(CUstream stream, CUstreamCaptureMode mode) {
    static uint64_t last_id;
    if (stream == CU_STREAM_LEGACY)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    TRY(stream_resolve(&stream));
    if (capture_of(stream))
        return CUDA_ERROR_ILLEGAL_STATE;
    struct capture *capture = sim_allocate(sizeof *capture);
    *capture = (struct capture){
        .open = true,
        .has_blocking_stream = !(stream->flags & CU_STREAM_NON_BLOCKING),
        .id = ++last_id,
        .mode = mode,
        .thread = pthread_self(),
        .origin = stream,
        .graph = sim_allocate(sizeof *capture->graph),
        .next_open = open_captures,
    };
    stream->capture = open_captures = capture;
    return CUDA_SUCCESS;
}

CUresult capture_end(CUstream stream, CUgraph *graph) {
    TRY(stream_resolve(&stream));
    struct capture *capture = capture_of(stream);
    if (!capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (capture->origin != stream)
        return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && !pthread_equal(capture->thread, pthread_self()))
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    struct capture **link = &open_captures;
    while (*link != capture)
        link = &(*link)->next_open;
    *link = capture->next_open;
    capture->open = false;
    SET_OPTIONAL(graph, capture->invalidated ? NULL : capture->graph);
    return capture->invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    SIM_CALL();
    TRY(driver_check());
    const CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}
