#include "shim/timing/graphs.h"

#include "shim/base/map.h"
#include "shim/base/pages.h"

enum {
    MOST_NODES = 1 << 20,
    MOST_GRAPHS = 1 << 16
};

static struct nodes {
    struct graph {
        uint32_t first, count, next; /* kernels come back in about the order of their capture */
    } graphs[MOST_GRAPHS];
    struct node {
        uint32_t site, kernel_plus_one; /* 0 for a library's call, whose launches may not be seen */
    } all[MOST_NODES];
} *nodes;

static struct lock lock;
static uint32_t node_count, first_unclaimed, graph_count;
static struct map by_handle;

void graphs_add_captured(const struct call *call) {
    bool is_launch = call_does(call, TRAIT_LAUNCH);
    lock_take(&lock);
    if (!nodes)
        nodes = pages_map(sizeof *nodes);
    if (nodes && node_count < MOST_NODES && (is_launch || call_does(call, TRAIT_COMPUTE | TRAIT_COLLECTIVE)))
        nodes->all[node_count++] =
            (struct node){activity_origin(call->lane).site, is_launch ? call_in_lane(call)->kernel_plus_one : 0};
    lock_release(&lock);
}

static void end_capture(uint64_t handle) {
    lock_take(&lock);
    if (first_unclaimed < node_count && graph_count + 1 < MOST_GRAPHS) {
        nodes->graphs[++graph_count] = (struct graph){first_unclaimed, node_count - first_unclaimed, 0};
        map_put(&by_handle, handle, graph_count);
    }
    first_unclaimed = node_count;
    lock_release(&lock);
}

static void follow(const struct call *call) {
    if (call_does(call, TRAIT_INSTANTIATES) && !call->result)
        map_put(&by_handle, call_number_at(call, 0), map_get(&by_handle, call_argument(call, 1)));
    else if (call_does(call, TRAIT_ENDS_CAPTURE) && call->function->outputs & 2)
        end_capture(call->result ? 0 : call_number_at(call, 1));
}

const struct observer graph_observer = {
    .traits = TRAIT_ENDS_CAPTURE | TRAIT_INSTANTIATES, .essential = true, .after = follow};

uint32_t graphs_find(const struct open_call *call) {
    return (uint32_t)map_get(&by_handle, function_argument(call->function, call->frame, 0));
}

static const struct node *next_with(struct graph *graph, uint64_t kernel_plus_one) {
    for (uint32_t i = 0; i < graph->count; i++) {
        uint32_t at = (graph->next + i) % graph->count;
        if (nodes->all[graph->first + at].kernel_plus_one == kernel_plus_one) {
            graph->next = at + 1;
            return &nodes->all[graph->first + at];
        }
    }
    return NULL;
}

void graphs_attribute(uint32_t graph, struct activity_event *activity) {
    const struct node *node = next_with(&nodes->graphs[graph], activity->kernel_plus_one);
    if (!node)
        node = next_with(&nodes->graphs[graph], 0);
    if (node && node->site)
        activity->site = node->site;
}
