/* The private channels between the libraries. The real ones use the driver's undocumented export tables. */
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

/* The first member of a context. */
struct sim_context {
    uint32_t id; /* 0 once destroyed. A primary context comes back with a new one. */
    int device;
};

static inline const struct sim_context *sim_context_of(CUcontext context) {
    return (const struct sim_context *)context;
}

enum sim_work_kind {
    SIM_KERNEL,
    SIM_COPY,
    SIM_MEMSET,
    SIM_HOST
};

/* A piece of device work. Times are on CLOCK_MONOTONIC. */
struct sim_work {
    enum sim_work_kind kind;
    CUfunction function;
    const char *name;
    void **arguments;
    unsigned grid[3], block[3], shared_bytes;
    unsigned value, element_size;
    union {
        const void *source;
        CUhostFn host_function;
    };
    void *target; /* Or the host function's data. */
    size_t bytes;
    int source_device, target_device; /* -1 for the host. */
    uint64_t duration, start;
    uint64_t fault_time; /* When its context dies, or 0. */
    struct sim_context context;
    uint32_t stream_id, graph_id, correlation_id;
    uint64_t node, source_node; /* In the executable graph, and in the graph that it last came from. */
};

/* A driver call that submits work. */
struct sim_submission {
    const char *function, *kernel;
    const void *parameters; /* In the layout of generated_cuda_meta.h. */
    CUresult status;
    uint32_t correlation_id, callback_id;
    uint64_t start, client_data;
};

/* The first members of a graph, which may be an executable one, and of a node. */
struct sim_graph {
    uint32_t id;
};

struct sim_node {
    uint64_t id;
};

struct sim_graph_news {
    enum {
        SIM_GRAPH_CREATED,
        SIM_GRAPH_CLONED,
        SIM_NODE_CREATED,
        SIM_NODE_CLONED,
        SIM_EXECUTABLE_CREATED
    } kind;
    CUgraph graph, original_graph;
    CUgraphNode node, original_node;
    CUgraphNodeType type;
};

struct sim_profiler {
    void (*enter)(struct sim_submission *submission);
    void (*work)(const struct sim_work *work);
    void (*leave)(struct sim_submission *submission);
    void (*graph)(const struct sim_graph_news *news);
};

struct sim_hooks {
    const struct sim_profiler *_Atomic profiler;
    /* False while a collective waits for another rank. No device work finishes meanwhile. */
    bool (*_Atomic peers_arrived)(void);
    uint32_t (*stream_id)(CUcontext context, CUstream stream);
    /* Copies between any two addresses, on the host or a device, as a kernel would. */
    CUresult (*copy)(void *target, const void *source, size_t bytes);
};

extern struct sim_hooks sim_hooks;
