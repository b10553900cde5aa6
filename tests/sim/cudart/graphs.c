/* The calls on graphs that have no per-thread form. */
#include "cudart/runtime.h"

static int add_kernel_node(cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *dependencies, size_t count,
                           const struct cudaKernelNodeParams *given) {
    CUDA_KERNEL_NODE_PARAMS kernel = {
        .gridDimX = given->gridDim.x,
        .gridDimY = given->gridDim.y,
        .gridDimZ = given->gridDim.z,
        .blockDimX = given->blockDim.x,
        .blockDimY = given->blockDim.y,
        .blockDimZ = given->blockDim.z,
        .sharedMemBytes = given->sharedMemBytes,
        .kernelParams = given->kernelParams,
    };
    TRY(runtime_find_kernel(given->func, &kernel.func));
    return DRIVER(cuGraphAddKernelNode, node, graph, dependencies, count, &kernel);
}

/* clang-format off */
FORWARD(cudaGraphCreate, (cudaGraph_t *graph, unsigned flags), DRIVER(cuGraphCreate, graph, flags))
FORWARD(cudaGraphClone, (cudaGraph_t *clone, cudaGraph_t original), DRIVER(cuGraphClone, clone, original))
FORWARD(cudaGraphDestroy, (cudaGraph_t graph), DRIVER(cuGraphDestroy, graph))
FORWARD(cudaGraphGetNodes, (cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count),
        DRIVER(cuGraphGetNodes, graph, nodes, count))
FORWARD(cudaGraphGetRootNodes, (cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count),
        DRIVER(cuGraphGetRootNodes, graph, nodes, count))

FORWARD(cudaGraphAddKernelNode,
        (cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *dependencies, size_t count,
         const struct cudaKernelNodeParams *kernel),
        add_kernel_node(node, graph, dependencies, count, kernel))
FORWARD(cudaGraphAddEmptyNode,
        (cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *dependencies, size_t count),
        DRIVER(cuGraphAddEmptyNode, node, graph, dependencies, count))
FORWARD(cudaGraphAddChildGraphNode,
        (cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *dependencies, size_t count, cudaGraph_t child),
        DRIVER(cuGraphAddChildGraphNode, node, graph, dependencies, count, child))
FORWARD(cudaGraphChildGraphNodeGetGraph, (cudaGraphNode_t node, cudaGraph_t *graph),
        DRIVER(cuGraphChildGraphNodeGetGraph, node, graph))
FORWARD(cudaGraphNodeFindInClone, (cudaGraphNode_t *node, cudaGraphNode_t original, cudaGraph_t clone),
        DRIVER(cuGraphNodeFindInClone, node, original, clone))
FORWARD(cudaGraphNodeGetType, (cudaGraphNode_t node, enum cudaGraphNodeType *type),
        DRIVER(cuGraphNodeGetType, node, (CUgraphNodeType *)type))

FORWARD(cudaGraphInstantiate, (cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags),
        DRIVER(cuGraphInstantiateWithFlags, executable, graph, flags))
FORWARD(cudaGraphInstantiateWithFlags, (cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags),
        DRIVER(cuGraphInstantiateWithFlags, executable, graph, flags))
FORWARD(cudaGraphExecUpdate, (cudaGraphExec_t executable, cudaGraph_t graph, cudaGraphExecUpdateResultInfo *outcome),
        DRIVER(cuGraphExecUpdate, executable, graph, (CUgraphExecUpdateResultInfo *)outcome))
FORWARD(cudaGraphExecDestroy, (cudaGraphExec_t executable), DRIVER(cuGraphExecDestroy, executable))
/* clang-format on */
