/* Listing a graph's nodes and edges, and adding edges. Every edge is of the default kind. */
#include "cuda/graph.h"

/* With no array, asks for the count. Spare places are set to NULL. */
static CUresult copy_out(const struct node_list *list, CUgraphNode *nodes, size_t *count) {
    REQUIRE(count);
    for (size_t i = 0; nodes && i < *count; i++)
        nodes[i] = i < list->count ? list->nodes[i] : NULL;
    *count = nodes ? MIN(*count, list->count) : list->count;
    return CUDA_SUCCESS;
}

static CUresult hand_over(struct node_list list, CUgraphNode *nodes, CUgraphEdgeData *edges, size_t *count) {
    const CUresult status = copy_out(&list, nodes, count);
    if (!status && edges)
        memset(edges, 0, *count * sizeof *edges);
    free(list.nodes);
    return status;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    DRIVER_CALL();
    REQUIRE(graph);
    return copy_out(&graph->nodes, nodes, count);
}

CUresult cuGraphGetRootNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    DRIVER_CALL();
    REQUIRE(graph);
    struct node_list roots = {0};
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (!graph->nodes.nodes[i]->dependencies.count)
            node_list_add(&roots, graph->nodes.nodes[i]);
    return hand_over(roots, nodes, NULL, count);
}

/* One end of each edge, or of each that starts at `only_from`. */
static struct node_list edge_ends(CUgraph graph, CUgraphNode only_from, bool wants_start) {
    struct node_list ends = {0};
    for (size_t i = 0; i < graph->nodes.count; i++) {
        CUgraphNode to = graph->nodes.nodes[i];
        for (size_t edge = 0; edge < to->dependencies.count; edge++)
            if (!only_from || to->dependencies.nodes[edge] == only_from)
                node_list_add(&ends, wants_start ? to->dependencies.nodes[edge] : to);
    }
    return ends;
}

static CUresult get_edges(CUgraph graph, CUgraphNode *from, CUgraphNode *to, CUgraphEdgeData *edges, size_t *count) {
    REQUIRE(graph && count && !from == !to);
    TRY(hand_over(edge_ends(graph, NULL, true), from, edges, &(size_t){*count}));
    return hand_over(edge_ends(graph, NULL, false), to, NULL, count);
}

CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode *from, CUgraphNode *to, size_t *count) {
    DRIVER_CALL();
    return get_edges(graph, from, to, NULL, count);
}

CUresult cuGraphGetEdges_v2(CUgraph graph, CUgraphNode *from, CUgraphNode *to, CUgraphEdgeData *edges, size_t *count) {
    DRIVER_CALL();
    return get_edges(graph, from, to, edges, count);
}

static CUresult get_dependencies(CUgraphNode node, CUgraphNode *nodes, CUgraphEdgeData *edges, size_t *count) {
    REQUIRE(node);
    struct node_list list = {0};
    node_list_set(&list, node->dependencies.nodes, node->dependencies.count);
    return hand_over(list, nodes, edges, count);
}

CUresult cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode *nodes, size_t *count) {
    DRIVER_CALL();
    return get_dependencies(node, nodes, NULL, count);
}

CUresult cuGraphNodeGetDependencies_v2(CUgraphNode node, CUgraphNode *nodes, CUgraphEdgeData *edges, size_t *count) {
    DRIVER_CALL();
    return get_dependencies(node, nodes, edges, count);
}

CUresult cuGraphNodeGetDependentNodes(CUgraphNode node, CUgraphNode *nodes, size_t *count) {
    DRIVER_CALL();
    REQUIRE(node);
    return hand_over(edge_ends(node->graph, node, false), nodes, NULL, count);
}

CUresult cuGraphNodeGetDependentNodes_v2(CUgraphNode node, CUgraphNode *nodes, CUgraphEdgeData *edges, size_t *count) {
    DRIVER_CALL();
    REQUIRE(node);
    return hand_over(edge_ends(node->graph, node, false), nodes, edges, count);
}

static CUresult add_edges(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, size_t count) {
    for (size_t i = 0; i < count; i++)
        REQUIRE(from && to && from[i] && to[i] && from[i]->graph == graph && to[i]->graph == graph);
    for (size_t i = 0; i < count; i++)
        node_list_add(&to[i]->dependencies, from[i]);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, size_t count) {
    DRIVER_CALL();
    return add_edges(graph, from, to, count);
}

CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                   const CUgraphEdgeData *edges, size_t count) {
    DRIVER_CALL();
    return add_edges(graph, from, to, count);
}
