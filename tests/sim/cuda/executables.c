/* Instantiating a graph, updating the result, and listing the work of its launch. */
#include "cuda/graph.h"

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
    GRAPH_CALL();
    TRY(context_check());
    return executable_create(executable, graph);
}

CUresult executable_create(CUgraphExec *executable, CUgraph graph) {
    REQUIRE(executable && graph);
    *executable = (CUgraphExec)graph_clone(graph);
    graph_news_add((struct sim_graph_news){.kind = SIM_EXECUTABLE_CREATED, .graph = (CUgraph)*executable, graph});
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    DRIVER_CALL();
    REQUIRE(executable);
    graph_destroy((CUgraph)executable);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecGetId(CUgraphExec executable, unsigned *id) {
    DRIVER_CALL();
    REQUIRE(executable && id);
    *id = ((CUgraph)executable)->shared.id;
    return CUDA_SUCCESS;
}

struct launch {
    uint64_t number;
    uint32_t graph_id;
    struct sim_work *work;
    size_t count;
};

static void list_work(struct launch *launch, const struct node_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        CUgraphNode node = list->nodes[i];
        if (node->last_launch == launch->number)
            continue;
        node->last_launch = launch->number;
        list_work(launch, &node->dependencies);
        if (node->child) {
            list_work(launch, &node->child->nodes);
        } else if (node->type != CU_GRAPH_NODE_TYPE_EMPTY && !node->disabled) {
            launch->work = sim_grow(launch->work, launch->count, sizeof *launch->work);
            struct sim_work *work = memcpy(&launch->work[launch->count++], &node->work, sizeof *work);
            work->graph_id = launch->graph_id;
            work->node = node->shared.id;
        }
    }
}

struct sim_work *executable_work(CUgraphExec executable, size_t *count) {
    static uint64_t launches;
    CUgraph graph = (CUgraph)executable;
    LOCKED(&driver_lock);
    struct launch launch = {.number = ++launches, .graph_id = graph->shared.id};
    list_work(&launch, &graph->nodes);
    *count = launch.count;
    return launch.work;
}

/* Nodes are paired in the order in which they were added. */
static CUgraphExecUpdateResultInfo compare(CUgraph old, CUgraph new) {
    if (old->nodes.count != new->nodes.count)
        return (CUgraphExecUpdateResultInfo){CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, NULL, NULL};
    for (size_t i = 0; i < new->nodes.count; i++) {
        CUgraphNode was = old->nodes.nodes[i], node = new->nodes.nodes[i];
        if (was->dependencies.count != node->dependencies.count)
            return (CUgraphExecUpdateResultInfo){CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, node, NULL};
        for (size_t edge = 0; edge < node->dependencies.count; edge++) {
            CUgraphNode from = node->dependencies.nodes[edge];
            if ((uint32_t)from->shared.id != (uint32_t)was->dependencies.nodes[edge]->shared.id)
                return (CUgraphExecUpdateResultInfo){CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, node, from};
        }
        if (was->type != node->type)
            return (CUgraphExecUpdateResultInfo){CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, node, NULL};
        const CUgraphExecUpdateResultInfo inside =
            node->child ? compare(was->child, node->child) : (CUgraphExecUpdateResultInfo){0};
        if (inside.result)
            return inside;
    }
    return (CUgraphExecUpdateResultInfo){CU_GRAPH_EXEC_UPDATE_SUCCESS, NULL, NULL};
}

/* The executable's nodes keep their ids. */
static void update(CUgraph old, CUgraph new) {
    for (size_t i = 0; i < new->nodes.count; i++) {
        CUgraphNode node = old->nodes.nodes[i], from = new->nodes.nodes[i];
        if (from->child)
            update(node->child, from->child);
        else
            node_set(node, &(struct node_content){from->type, from->work, NULL});
        node->work.source_node = from->shared.id;
    }
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo *outcome) {
    DRIVER_CALL();
    REQUIRE(executable && graph && outcome);
    *outcome = compare((CUgraph)executable, graph);
    if (outcome->result)
        return fail(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, "The graph has other nodes or edges than the executable");
    update((CUgraph)executable, graph);
    return CUDA_SUCCESS;
}

/* The original may also lie in a child graph. */
static CUgraphNode find_node(CUgraph graph, CUgraphNode original) {
    CUgraphNode found = graph && original ? graph_find_clone(graph, original) : NULL;
    for (size_t i = 0; !found && graph && i < graph->nodes.count; i++)
        found = find_node(graph->nodes.nodes[i]->child, original);
    return found;
}

CUresult executable_set(CUgraphExec executable, CUgraphNode original, const struct node_content *content) {
    CUgraphNode node = find_node((CUgraph)executable, original);
    REQUIRE(node && node->type == content->type);
    if (content->child) {
        REQUIRE(compare(node->child, content->child).result == CU_GRAPH_EXEC_UPDATE_SUCCESS);
        update(node->child, content->child);
    } else {
        node_set(node, content);
    }
    node->work.source_node = original->shared.id;
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeSetEnabled(CUgraphExec executable, CUgraphNode original, unsigned is_enabled) {
    DRIVER_CALL();
    CUgraphNode node = find_node((CUgraph)executable, original);
    REQUIRE(node && node->type <= CU_GRAPH_NODE_TYPE_MEMSET);
    node->disabled = !is_enabled;
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetEnabled(CUgraphExec executable, CUgraphNode original, unsigned *is_enabled) {
    DRIVER_CALL();
    CUgraphNode node = find_node((CUgraph)executable, original);
    REQUIRE(node && is_enabled);
    *is_enabled = !node->disabled;
    return CUDA_SUCCESS;
}
