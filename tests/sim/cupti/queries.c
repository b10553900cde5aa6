/* Versions, names and ids. */
#include "cupti/callback_names.h"
#include "cupti/profiler.h"

const char *status_name(int status);

CUptiResult cuptiGetVersion(uint32_t *version) {
    SIM_CALL();
    *version = CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) {
    SIM_CALL();
    *text = status_name(result);
    return *text ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    SIM_CALL();
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API || id >= CALLBACK_LIMIT || !callback_names[id])
        return CUPTI_ERROR_INVALID_PARAMETER;
    *name = callback_names[id];
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetContextId(CUcontext context, uint32_t *id) {
    CUPTI_CALL();
    if (!context || !sim_context_of(context)->id)
        return CUPTI_ERROR_INVALID_CONTEXT;
    *id = sim_context_of(context)->id;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *id) {
    CUPTI_CALL();
    if (!context)
        return CUPTI_ERROR_INVALID_CONTEXT;
    *id = sim_context_of(context)->device;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t per_thread, uint32_t *id) {
    CUPTI_CALL();
    if (!sim_hooks.stream_id)
        return CUPTI_ERROR_NOT_INITIALIZED;
    *id = sim_hooks.stream_id(context, !stream && per_thread ? CU_STREAM_PER_THREAD : stream);
    return *id ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_STREAM;
}

static CUptiResult get_graph_id(const void *graph, uint32_t *id) {
    if (!graph || !id)
        return CUPTI_ERROR_INVALID_PARAMETER;
    *id = ((const struct sim_graph *)graph)->id;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphId(CUgraph graph, uint32_t *id) {
    CUPTI_CALL();
    return get_graph_id(graph, id);
}

CUptiResult cuptiGetGraphExecId(CUgraphExec executable, uint32_t *id) {
    CUPTI_CALL();
    return get_graph_id(executable, id);
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t *id) {
    CUPTI_CALL();
    if (!node || !id)
        return CUPTI_ERROR_INVALID_PARAMETER;
    *id = ((const struct sim_node *)node)->id;
    return CUPTI_SUCCESS;
}
