/* Asking about streams, ordering them with events, and capturing them. */
#include "cuda/graph.h"

/* Opens a function that asks about `stream` without giving it work. */
#define STREAM_CALL()                 \
    DRIVER_CALL();                    \
    stream = explicit_stream(stream); \
    TRY(stream_resolve(&stream))

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    STREAM_CALL();
    *context = stream->owner.context;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext *context, CUgreenCtx *green_context) {
    STREAM_CALL();
    SET_OPTIONAL(context, stream->owner.context);
    SET_OPTIONAL(green_context, NULL);
    return CUDA_SUCCESS;
}

CUresult cuStreamGetDevice(CUstream stream, CUdevice *device) {
    STREAM_CALL();
    *device = stream->owner.context->shared.device;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
    STREAM_CALL();
    *id = stream->id;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetFlags(CUstream stream, unsigned *flags) {
    STREAM_CALL();
    *flags = stream->flags;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetPriority(CUstream stream, int *priority) {
    STREAM_CALL();
    *priority = stream->priority;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    API_CALL();
    return stream_synchronize(explicit_stream(stream));
}

CUresult cuStreamQuery(CUstream stream) {
    DRIVER_CALL();
    stream = explicit_stream(stream);
    TRY(stream_use(&stream));
    if (capture_of(stream))
        return capture_invalidate(stream->capture, "wait-during-capture", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    TRY(capture_check_unsafe_call());
    return work_query(stream->owner.context, stream_ready_moment(stream));
}

static CUresult record(CUevent event, CUstream stream) {
    TRY(driver_check());
    if (hardware.costs.record)
        sim_spin(hardware.costs.record);
    LOCKED(&driver_lock);
    stream = explicit_stream(stream);
    TRY(stream_use(&stream));
    TRY(owned_check((struct owned *)event));
    if (event->owner.context != stream->owner.context) {
        sim_violation("event-in-wrong-context");
        return fail(CUDA_ERROR_INVALID_HANDLE, NULL);
    }
    event->capture = capture_of(stream);
    if (event->capture) {
        node_list_set(&event->last_nodes, stream->last_nodes.nodes, stream->last_nodes.count);
        return CUDA_SUCCESS;
    }
    /* A record on the legacy stream is a barrier for every blocking stream. */
    stream_advance(stream, stream_ready_moment(stream));
    /* Even an idle device stamps the event only when the record gets there. */
    stream_advance(stream, (struct moment){.wall = sim_now() + hardware.delivery});
    event->recorded = true;
    event->moment = stream->tail;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    API_CALL();
    return record(event, stream);
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
    API_CALL();
    return record(event, stream);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    DRIVER_CALL();
    stream = explicit_stream(stream);
    TRY(stream_use(&stream));
    TRY(owned_check((struct owned *)event));
    if (event->capture && event->capture->open) {
        if (stream->capture != event->capture)
            node_list_set(&stream->last_nodes, NULL, 0);
        capture_follow(stream, event->last_nodes.nodes, event->last_nodes.count);
        stream->capture = event->capture;
        stream->capture->has_blocking_stream |= !(stream->flags & CU_STREAM_NON_BLOCKING);
    } else if (!capture_of(stream)) {
        stream_advance(stream, event->moment);
    }
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    GRAPH_CALL();
    return capture_begin(explicit_stream(stream), mode, NULL, NULL, 0);
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode *dependencies,
                                     const CUgraphEdgeData *edges, size_t count, CUstreamCaptureMode mode) {
    DRIVER_CALL();
    REQUIRE(graph);
    return capture_begin(explicit_stream(stream), mode, graph, dependencies, count);
}

static CUresult update_dependencies(CUstream stream, const CUgraphNode *nodes, size_t count, unsigned flags) {
    if (!capture_of(stream))
        return fail(CUDA_ERROR_ILLEGAL_STATE, NULL);
    if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES)
        node_list_set(&stream->last_nodes, nodes, count);
    else
        capture_follow(stream, nodes, count);
    return CUDA_SUCCESS;
}

CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode *nodes, size_t count, unsigned flags) {
    STREAM_CALL();
    return update_dependencies(stream, nodes, count, flags);
}

CUresult cuStreamUpdateCaptureDependencies_v2(CUstream stream, CUgraphNode *nodes, const CUgraphEdgeData *edges,
                                              size_t count, unsigned flags) {
    STREAM_CALL();
    return update_dependencies(stream, nodes, count, flags);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    DRIVER_CALL();
    return capture_end(explicit_stream(stream), graph);
}

static CUresult describe_capture(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph) {
    if (capture_implied_by(stream))
        return fail(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, NULL);
    const struct capture *capture = capture_of(stream);
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (capture) {
        *status = capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
        SET_OPTIONAL(id, capture->id);
        SET_OPTIONAL(graph, capture->graph);
    }
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    STREAM_CALL();
    return describe_capture(stream, status, NULL, NULL);
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                const CUgraphNode **dependencies, size_t *dependency_count) {
    STREAM_CALL();
    SET_OPTIONAL(dependencies, capture_of(stream) ? stream->last_nodes.nodes : NULL);
    SET_OPTIONAL(dependency_count, capture_of(stream) ? stream->last_nodes.count : 0);
    return describe_capture(stream, status, id, graph);
}

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                   const CUgraphNode **dependencies, const CUgraphEdgeData **edges,
                                   size_t *dependency_count) {
    STREAM_CALL();
    SET_OPTIONAL(dependencies, capture_of(stream) ? stream->last_nodes.nodes : NULL);
    SET_OPTIONAL(edges, NULL);
    SET_OPTIONAL(dependency_count, capture_of(stream) ? stream->last_nodes.count : 0);
    return describe_capture(stream, status, id, graph);
}
