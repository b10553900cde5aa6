/* A graph is the list of work that was captured. An executable graph is a numbered copy of it. */
#include "cuda/driver.h"

void graph_append(CUgraph graph, const struct sim_work *work) {
    struct sim_work *nodes = realloc(graph->nodes, (graph->node_count + 1) * sizeof *work);
    if (!nodes)
        abort();
    graph->nodes = nodes;
    graph->nodes[graph->node_count++] = *work;
}

static CUresult destroy(CUgraph graph) {
    if (!graph)
        return CUDA_ERROR_INVALID_VALUE;
    free(graph->nodes);
    free(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
    DRIVER_CALL();
    *graph = sim_allocate(sizeof **graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    DRIVER_CALL();
    *count = nodes ? MIN(*count, graph->node_count) : graph->node_count;
    for (size_t i = 0; nodes && i < *count; i++)
        nodes[i] = (CUgraphNode)&graph->nodes[i];
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
    static uint32_t last_id;
    CONTEXT_CALL();
    if (!graph)
        return CUDA_ERROR_INVALID_VALUE;
    CUgraph copy = sim_allocate(sizeof *copy);
    last_id++;
    for (size_t i = 0; i < graph->node_count; i++) {
        graph_append(copy, &graph->nodes[i]);
        copy->nodes[i].graph_id = last_id;
        copy->nodes[i].graph_node = i;
    }
    *executable = (CUgraphExec)copy;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    DRIVER_CALL();
    return destroy(graph);
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    DRIVER_CALL();
    return destroy((CUgraph)executable);
}
