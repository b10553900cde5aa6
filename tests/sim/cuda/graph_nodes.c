/* Adding nodes and changing them. Each kind's own functions are shorthands for the ones that take any kind. */
#include "cuda/graph.h"

static CUresult describe_kernel(const CUDA_KERNEL_NODE_PARAMS_v3 *kernel, struct sim_work *work) {
    const CUlaunchConfig config = {
        .gridDimX = kernel->gridDimX,
        .gridDimY = kernel->gridDimY,
        .gridDimZ = kernel->gridDimZ,
        .blockDimX = kernel->blockDimX,
        .blockDimY = kernel->blockDimY,
        .blockDimZ = kernel->blockDimZ,
        .sharedMemBytes = kernel->sharedMemBytes,
    };
    return kernel_work(kernel->func ? kernel->func : (CUfunction)kernel->kern, &config, kernel->kernelParams, work);
}

static CUresult describe_copy(const CUDA_MEMCPY3D *copy, struct sim_work *work) {
    if (copy->Height > 1 || copy->Depth > 1 || copy->srcMemoryType == CU_MEMORYTYPE_ARRAY ||
        copy->dstMemoryType == CU_MEMORYTYPE_ARRAY)
        return fail(CUDA_ERROR_NOT_SUPPORTED, "The simulator copies only one row of linear memory");
    char *target = copy->dstMemoryType == CU_MEMORYTYPE_HOST ? copy->dstHost : as_pointer(copy->dstDevice);
    const char *source = copy->srcMemoryType == CU_MEMORYTYPE_HOST ? copy->srcHost : as_pointer(copy->srcDevice);
    REQUIRE(target && source);
    *work = copy_work(target + copy->dstXInBytes + (copy->dstZ * copy->dstHeight + copy->dstY) * copy->dstPitch,
                      source + copy->srcXInBytes + (copy->srcZ * copy->srcHeight + copy->srcY) * copy->srcPitch,
                      copy->WidthInBytes);
    return CUDA_SUCCESS;
}

static CUresult describe_memset(const CUDA_MEMSET_NODE_PARAMS_v2 *fill, struct sim_work *work) {
    if (fill->height > 1)
        return fail(CUDA_ERROR_NOT_SUPPORTED, "The simulator fills only one row");
    return memset_work(fill->dst, fill->value, fill->elementSize, fill->width, work);
}

static CUresult describe(const CUgraphNodeParams *parameters, struct node_content *content) {
    REQUIRE(parameters);
    *content = (struct node_content){.type = parameters->type};
    switch (parameters->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        return describe_kernel(&parameters->kernel, &content->work);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        return describe_copy(&parameters->memcpy.copyParams, &content->work);
    case CU_GRAPH_NODE_TYPE_MEMSET:
        return describe_memset(&parameters->memset, &content->work);
    case CU_GRAPH_NODE_TYPE_HOST:
        return host_work(parameters->host.fn, parameters->host.userData, &content->work);
    case CU_GRAPH_NODE_TYPE_GRAPH:
        REQUIRE(parameters->graph.graph);
        content->child = parameters->graph.graph;
        return CUDA_SUCCESS;
    case CU_GRAPH_NODE_TYPE_EMPTY:
        return CUDA_SUCCESS;
    default:
        return fail(CUDA_ERROR_NOT_SUPPORTED, "The simulator lacks this type of node");
    }
}

static CUresult add(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                    CUgraphNodeParams *parameters) {
    struct node_content content;
    REQUIRE(node && graph);
    for (size_t i = 0; i < count; i++)
        REQUIRE(dependencies && dependencies[i] && dependencies[i]->graph == graph);
    TRY(describe(parameters, &content));
    /* A child that is moved keeps its handle, which the caller may go on using. */
    const bool moves = content.child && parameters->graph.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE;
    if (moves)
        content.child = NULL;
    *node = graph_add(graph, &content, dependencies, count);
    if (moves)
        (*node)->child = parameters->graph.graph;
    return CUDA_SUCCESS;
}

static CUresult set(CUgraphNode node, const CUgraphNodeParams *parameters) {
    struct node_content content;
    TRY(describe(parameters, &content));
    REQUIRE(node && node->type == content.type);
    node_set(node, &content);
    return CUDA_SUCCESS;
}

static CUresult set_in_executable(CUgraphExec executable, CUgraphNode node, const CUgraphNodeParams *parameters) {
    struct node_content content;
    TRY(describe(parameters, &content));
    return executable_set(executable, node, &content);
}

CUresult cuGraphAddNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                        CUgraphNodeParams *parameters) {
    GRAPH_CALL();
    return add(node, graph, dependencies, count, parameters);
}

CUresult cuGraphAddNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                           const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *parameters) {
    GRAPH_CALL();
    return add(node, graph, dependencies, count, parameters);
}

CUresult cuGraphNodeSetParams(CUgraphNode node, CUgraphNodeParams *parameters) {
    GRAPH_CALL();
    return set(node, parameters);
}

CUresult cuGraphExecNodeSetParams(CUgraphExec executable, CUgraphNode node, CUgraphNodeParams *parameters) {
    GRAPH_CALL();
    return set_in_executable(executable, node, parameters);
}

/* A kind's own structure is how its member of the general one begins. */
static CUgraphNodeParams *widen(CUgraphNodeParams *general, void *member, const void *own, size_t size) {
    if (own)
        memcpy(member, own, size);
    return own ? general : NULL;
}

/* Defines the functions that add a node of one kind, change it, and change it in an executable graph. */
#define NODE_FUNCTIONS(Kind, TYPE, Own, member, ...)                                                                 \
    CUresult cuGraphAdd##Kind##Node(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count, \
                                    const Own *own, ##__VA_ARGS__) {                                                 \
        GRAPH_CALL();                                                                                                \
        CUgraphNodeParams general = {.type = CU_GRAPH_NODE_TYPE_##TYPE};                                             \
        return add(node, graph, dependencies, count, widen(&general, &general.member, own, sizeof *own));            \
    }                                                                                                                \
    CUresult cuGraph##Kind##NodeSetParams(CUgraphNode node, const Own *own) {                                        \
        GRAPH_CALL();                                                                                                \
        CUgraphNodeParams general = {.type = CU_GRAPH_NODE_TYPE_##TYPE};                                             \
        return set(node, widen(&general, &general.member, own, sizeof *own));                                        \
    }                                                                                                                \
    CUresult cuGraphExec##Kind##NodeSetParams(CUgraphExec executable, CUgraphNode node, const Own *own,              \
                                              ##__VA_ARGS__) {                                                       \
        GRAPH_CALL();                                                                                                \
        CUgraphNodeParams general = {.type = CU_GRAPH_NODE_TYPE_##TYPE};                                             \
        return set_in_executable(executable, node, widen(&general, &general.member, own, sizeof *own));              \
    }

NODE_FUNCTIONS(Kernel, KERNEL, CUDA_KERNEL_NODE_PARAMS, kernel)
NODE_FUNCTIONS(Memcpy, MEMCPY, CUDA_MEMCPY3D, memcpy.copyParams, CUcontext context)
NODE_FUNCTIONS(Memset, MEMSET, CUDA_MEMSET_NODE_PARAMS, memset, CUcontext context)
NODE_FUNCTIONS(Host, HOST, CUDA_HOST_NODE_PARAMS, host)

CUresult cuGraphAddEmptyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count) {
    GRAPH_CALL();
    return add(node, graph, dependencies, count, &(CUgraphNodeParams){.type = CU_GRAPH_NODE_TYPE_EMPTY});
}

CUresult cuGraphAddChildGraphNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                                  CUgraph child) {
    GRAPH_CALL();
    return add(node, graph, dependencies, count,
               &(CUgraphNodeParams){.type = CU_GRAPH_NODE_TYPE_GRAPH, .graph.graph = child});
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode node, CUgraph child) {
    GRAPH_CALL();
    return set_in_executable(executable, node,
                             &(CUgraphNodeParams){.type = CU_GRAPH_NODE_TYPE_GRAPH, .graph.graph = child});
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *kernel) {
    DRIVER_CALL();
    REQUIRE(node && kernel && node->type == CU_GRAPH_NODE_TYPE_KERNEL);
    const struct sim_work *work = &node->work;
    *kernel = (CUDA_KERNEL_NODE_PARAMS){
        .func = work->function,
        .gridDimX = work->grid[0],
        .gridDimY = work->grid[1],
        .gridDimZ = work->grid[2],
        .blockDimX = work->block[0],
        .blockDimY = work->block[1],
        .blockDimZ = work->block[2],
        .sharedMemBytes = work->shared_bytes,
        .kernelParams = work->arguments,
    };
    return CUDA_SUCCESS;
}
