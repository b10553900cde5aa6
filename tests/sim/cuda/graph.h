/* Graphs. An executable graph is a clone, and runs its nodes one at a time in an order that their edges allow. */
#pragma once

#include "cuda/driver.h"

struct CUgraphNode_st {
    struct sim_node shared;
    CUgraphNodeType type;
    CUgraph graph;
    uint64_t original_id; /* Of the node that this one is a clone of. */
    struct node_list dependencies;
    struct sim_work work; /* Its arguments belong to the node. */
    CUgraph child;
    bool disabled;
    uint64_t last_launch;
};

struct CUgraph_st {
    struct sim_graph shared;
    struct node_list nodes;
};

/* What a node does. A node that is given it takes copies of the kernel's arguments and of the child. */
struct node_content {
    CUgraphNodeType type;
    struct sim_work work;
    CUgraph child;
};

void node_list_add(struct node_list *list, CUgraphNode node);
void node_list_set(struct node_list *list, const CUgraphNode *nodes, size_t count);

CUgraph graph_create(void);
CUgraph graph_clone(CUgraph original);
void graph_destroy(CUgraph graph);
CUgraphNode graph_add(CUgraph graph, const struct node_content *content, const CUgraphNode *dependencies, size_t count);
CUgraphNode graph_find_clone(CUgraph clone, CUgraphNode original);
void node_set(CUgraphNode node, const struct node_content *content);
CUresult executable_create(CUgraphExec *executable, CUgraph graph);
/* Gives a node of an executable graph new content. */
CUresult executable_set(CUgraphExec executable, CUgraphNode original, const struct node_content *content);
/* The work of one launch, in memory that the caller frees. */
struct sim_work *executable_work(CUgraphExec executable, size_t *count);

/* A profiler's callbacks must not run under the lock, so news waits for the end of the call. */
void graph_news_add(struct sim_graph_news news);
void graph_news_tell(const int *unused);

/* Opens a function that makes graphs or nodes. */
#define GRAPH_CALL()                                                    \
    __attribute__((cleanup(graph_news_tell))) const int tells_news = 0; \
    DRIVER_CALL()
