/* Stream capture, and the calls that invalidate one. */
#include "cuda/graph.h"

static struct capture *open_captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

struct capture *capture_of(CUstream stream) {
    return stream->capture && stream->capture->open ? stream->capture : NULL;
}

CUresult capture_invalidate(struct capture *capture, const char *rule, CUresult status) {
    sim_violation(rule);
    capture->invalidated = true;
    return fail(status, NULL);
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

CUresult capture_begin(CUstream stream, CUstreamCaptureMode mode, CUgraph graph, const CUgraphNode *dependencies,
                       size_t count) {
    static uint64_t last_id;
    if (stream == CU_STREAM_LEGACY)
        return fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, NULL);
    TRY(stream_resolve(&stream));
    if (capture_of(stream))
        return fail(CUDA_ERROR_ILLEGAL_STATE, NULL);
    struct capture *capture = sim_allocate(sizeof *capture);
    *capture = (struct capture){
        .open = true,
        .has_blocking_stream = !(stream->flags & CU_STREAM_NON_BLOCKING),
        .id = ++last_id,
        .mode = mode,
        .thread = pthread_self(),
        .origin = stream,
        .graph = graph ? graph : graph_create(),
        .next_open = open_captures,
    };
    stream->capture = open_captures = capture;
    node_list_set(&stream->last_nodes, dependencies, count);
    return CUDA_SUCCESS;
}

void capture_add(CUstream stream, const struct sim_work *work) {
    static const CUgraphNodeType types[] = {[SIM_KERNEL] = CU_GRAPH_NODE_TYPE_KERNEL,
                                            [SIM_COPY] = CU_GRAPH_NODE_TYPE_MEMCPY,
                                            [SIM_MEMSET] = CU_GRAPH_NODE_TYPE_MEMSET,
                                            [SIM_HOST] = CU_GRAPH_NODE_TYPE_HOST};
    CUgraphNode node = graph_add(stream->capture->graph, &(struct node_content){types[work->kind], *work, NULL},
                                 stream->last_nodes.nodes, stream->last_nodes.count);
    node_list_set(&stream->last_nodes, &node, 1);
}

void capture_follow(CUstream stream, const CUgraphNode *nodes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        bool is_known = false;
        for (size_t known = 0; known < stream->last_nodes.count; known++)
            is_known |= stream->last_nodes.nodes[known] == nodes[i];
        if (!is_known)
            node_list_add(&stream->last_nodes, nodes[i]);
    }
}

CUresult capture_end(CUstream stream, CUgraph *graph) {
    TRY(stream_resolve(&stream));
    struct capture *capture = capture_of(stream);
    if (!capture)
        return fail(CUDA_ERROR_ILLEGAL_STATE, NULL);
    if (capture->origin != stream)
        return fail(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, NULL);
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && !pthread_equal(capture->thread, pthread_self()))
        return fail(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, NULL);
    struct capture **link = &open_captures;
    while (*link != capture)
        link = &(*link)->next_open;
    *link = capture->next_open;
    capture->open = false;
    SET_OPTIONAL(graph, capture->invalidated ? NULL : capture->graph);
    return capture->invalidated ? fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, NULL) : CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    API_CALL();
    TRY(driver_check());
    const CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}
