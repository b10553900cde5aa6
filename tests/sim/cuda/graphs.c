/* Making, cloning and inspecting graphs. */
#include "cuda/graph.h"

static _Thread_local struct sim_graph_news *untold;
static _Thread_local size_t untold_count;

void graph_news_add(struct sim_graph_news news) {
    if (!sim_hooks.profiler)
        return;
    untold = sim_grow(untold, untold_count, sizeof news);
    untold[untold_count++] = news;
}

void graph_news_tell(const int *unused) {
    const struct sim_profiler *profiler = sim_hooks.profiler;
    struct sim_graph_news *news = untold;
    const size_t count = untold_count;
    untold = NULL;
    untold_count = 0;
    for (size_t i = 0; profiler && i < count; i++)
        profiler->graph(&news[i]);
    free(news);
}

void node_list_add(struct node_list *list, CUgraphNode node) {
    list->nodes = sim_grow(list->nodes, list->count, sizeof(CUgraphNode));
    list->nodes[list->count++] = node;
}

void node_list_set(struct node_list *list, const CUgraphNode *nodes, size_t count) {
    struct node_list copy = {0};
    for (size_t i = 0; i < count; i++)
        node_list_add(&copy, nodes[i]);
    free(list->nodes);
    *list = copy;
}

static CUgraph new_graph(void) {
    static uint32_t last_id;
    CUgraph graph = sim_allocate(sizeof *graph);
    graph->shared.id = ++last_id;
    return graph;
}

CUgraph graph_create(void) {
    CUgraph graph = new_graph();
    graph_news_add((struct sim_graph_news){.kind = SIM_GRAPH_CREATED, .graph = graph});
    return graph;
}

void node_set(CUgraphNode node, const struct node_content *content) {
    CUgraph old_child = node->child;
    void **old_arguments = node->work.arguments;
    node->type = content->type;
    node->work = content->work;
    node->work.arguments = kernel_copy_arguments(content->work.function, content->work.arguments);
    node->child = content->child ? graph_clone(content->child) : NULL;
    free(old_arguments);
    if (old_child)
        graph_destroy(old_child);
}

/* The low half of a node's id is its place in its graph. */
static CUgraphNode new_node(CUgraph graph, const struct node_content *content) {
    CUgraphNode node = sim_allocate(sizeof *node);
    node->shared.id = (uint64_t)graph->shared.id << 32 | graph->nodes.count;
    node->graph = graph;
    node_set(node, content);
    node_list_add(&graph->nodes, node);
    return node;
}

CUgraphNode graph_add(CUgraph graph, const struct node_content *content, const CUgraphNode *dependencies,
                      size_t count) {
    CUgraphNode node = new_node(graph, content);
    node_list_set(&node->dependencies, dependencies, count);
    graph_news_add((struct sim_graph_news){.kind = SIM_NODE_CREATED, .graph = graph, .node = node, .type = node->type});
    return node;
}

CUgraph graph_clone(CUgraph original) {
    CUgraph clone = new_graph();
    for (size_t i = 0; i < original->nodes.count; i++) {
        CUgraphNode from = original->nodes.nodes[i],
                    node = new_node(clone, &(struct node_content){from->type, from->work, from->child});
        node->original_id = node->work.source_node = from->shared.id;
        graph_news_add((struct sim_graph_news){SIM_NODE_CLONED, clone, original, node, from, node->type});
    }
    for (size_t i = 0; i < clone->nodes.count; i++) {
        const struct node_list *edges = &original->nodes.nodes[i]->dependencies;
        for (size_t edge = 0; edge < edges->count; edge++)
            node_list_add(&clone->nodes.nodes[i]->dependencies, graph_find_clone(clone, edges->nodes[edge]));
    }
    graph_news_add((struct sim_graph_news){.kind = SIM_GRAPH_CLONED, .graph = clone, .original_graph = original});
    return clone;
}

CUgraphNode graph_find_clone(CUgraph clone, CUgraphNode original) {
    const uint32_t place = (uint32_t)original->shared.id;
    CUgraphNode node = place < clone->nodes.count ? clone->nodes.nodes[place] : NULL;
    return node && node->original_id == original->shared.id ? node : NULL;
}

void graph_destroy(CUgraph graph) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        CUgraphNode node = graph->nodes.nodes[i];
        node_set(node, &(struct node_content){.type = CU_GRAPH_NODE_TYPE_EMPTY});
        free(node->dependencies.nodes);
        free(node);
    }
    free(graph->nodes.nodes);
    free(graph);
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
    GRAPH_CALL();
    REQUIRE(graph);
    *graph = graph_create();
    return CUDA_SUCCESS;
}

CUresult cuGraphClone(CUgraph *clone, CUgraph original) {
    GRAPH_CALL();
    REQUIRE(clone && original);
    *clone = graph_clone(original);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    DRIVER_CALL();
    REQUIRE(graph);
    graph_destroy(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeFindInClone(CUgraphNode *node, CUgraphNode original, CUgraph clone) {
    DRIVER_CALL();
    REQUIRE(node && original && clone && graph_find_clone(clone, original));
    *node = graph_find_clone(clone, original);
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) {
    DRIVER_CALL();
    REQUIRE(node && type);
    *type = node->type;
    return CUDA_SUCCESS;
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph *graph) {
    DRIVER_CALL();
    REQUIRE(node && graph && node->child);
    *graph = node->child;
    return CUDA_SUCCESS;
}

CUresult cuGraphGetId(CUgraph graph, unsigned *id) {
    DRIVER_CALL();
    REQUIRE(graph && id);
    *id = graph->shared.id;
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetToolsId(CUgraphNode node, unsigned long long *id) {
    DRIVER_CALL();
    REQUIRE(node && id);
    *id = node->shared.id;
    return CUDA_SUCCESS;
}
