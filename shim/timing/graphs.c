/*
 * A graph's content is a list that is linked from its last node, and equal lists are the same nodes. So a clone is one
 * assignment, and a program that captures the same work for each token adds nothing after the first.
 */
#include "shim/timing/graphs.h"

#include "common/glob.h"
#include "shim/base/pages.h"
#include "shim/device/driver.h"
#include "shim/record/kinds.h"
#include "shim/timing/estimates.h"
#include "shim/timing/streams.h"

enum {
    MOST_NODES = 1 << 20,
    MOST_CONTENTS = 1 << 16,
    UNKNOWN_NODE = 1, /* stands for a list that did not fit */
    CHILD_PARAMETER = 4,
};

static struct store {
    struct node {
        uint32_t before, site;
        uint32_t kernel_plus_one; /* 0 for a library's call, whose launches may not be seen */
        struct captured_call call;
        uint32_t content; /* that ends here, once it has been instantiated */
        uint32_t count;   /* up to here */
        bool is_partial;  /* there are kernels that were not captured */
    } nodes[MOST_NODES];
    struct content {
        uint32_t first, count; /* in `order` */
        uint32_t next;         /* kernels come back in about the order of their capture */
        bool is_partial;
    } contents[MOST_CONTENTS];
    uint32_t order[MOST_NODES];
} *store;

static struct lock lock;
static uint32_t node_count = UNKNOWN_NODE + 1, content_count = 1, order_count;
static struct map node_by_hash, last_node_by_graph, content_by_executable, content_by_kind;

/* Of `node`, only what it stands for is filled in. */
static uint32_t append(uint32_t before, struct node node) {
    uint64_t key = hash_mix(hash_mix((uint64_t)node.call.kind << 32 | before,
                                     (uint64_t)(2 * node.call.is_first_kernel + node.is_partial) << 32),
                            (uint64_t)node.site << 32 | node.kernel_plus_one) |
                   1;
    uint32_t found = (uint32_t)map_get(&node_by_hash, key);
    if (found || before == UNKNOWN_NODE || node_count == MOST_NODES)
        return found ? found : UNKNOWN_NODE;
    const struct node *last = &store->nodes[before];
    store->nodes[node_count] = (struct node){
        before, node.site, node.kernel_plus_one, node.call, 0, last->count + 1, last->is_partial || node.is_partial};
    map_put(&node_by_hash, key, node_count);
    return node_count++;
}

/* Lays the list out in order. 0 if it is empty or does not fit. */
static uint32_t content_of(uint32_t last) {
    struct node *node = &store->nodes[last];
    if (node->content || !node->count || content_count == MOST_CONTENTS || node->count > MOST_NODES - order_count)
        return node->content;
    store->contents[content_count] = (struct content){order_count, node->count, 0, node->is_partial};
    for (uint32_t at = last, left = node->count; left; at = store->nodes[at].before)
        store->order[order_count + --left] = at;
    order_count += node->count;
    return node->content = content_count++;
}

static const struct node *node_at(const struct content *content, uint32_t place) {
    return &store->nodes[store->order[content->first + place]];
}

static uint32_t last_node_of(uint64_t graph) {
    return (uint32_t)map_get(&last_node_by_graph, graph);
}

static void add_node(uint64_t graph, struct node node) {
    map_put(&last_node_by_graph, graph, append(last_node_of(graph), node));
}

static void add_child(uint64_t graph, uint32_t child) {
    const struct content *content = &store->contents[child];
    for (uint32_t i = 0; i < content->count; i++)
        add_node(graph, *node_at(content, i));
    if (!child)
        add_node(graph, (struct node){.is_partial = true});
}

static bool take_lock(void) {
    lock_take(&lock);
    if (!store && !(store = pages_map(sizeof *store)))
        lock_release(&lock);
    return store != NULL;
}

static bool is_inside(const struct call *call, bool (*is_wanted)(const struct open_call *around)) {
    for (uint64_t depth = 0; call->lane && depth < call->frame->depth; depth++)
        if (is_wanted(&call->lane->open[depth]))
            return true;
    return false;
}

static bool stands_for_its_launch(const struct open_call *call) {
    return call->kernel_plus_one || call->function->traits & TRAIT_GRAPH_LAUNCH;
}

static bool computes(const struct open_call *call) {
    return call->function->traits & TRAIT_COMPUTE;
}

/* For each kernel that a library's call launches, under the lock. */
static struct captured_call call_around(struct origin origin) {
    static uint64_t last;
    uint64_t before = last;
    last = origin.serial << 16 | origin.lane_plus_one;
    return origin.kind ? (struct captured_call){origin.kind->header.number, last != before} : (struct captured_call){0};
}

/* The driver says which graph it is, since several threads may capture into one, or each into its own. */
void graphs_add_captured(const struct call *call) {
    const struct open_call *open = call_in_lane(call);
    void *stream = stream_of(call), *graph = NULL;
    int status = 0;
    if (call_does(call, TRAIT_COPY | TRAIT_MEMSET) || is_inside(call, stands_for_its_launch) || !stream ||
        DRIVER(cuStreamGetCaptureInfo_v2, stream, &status, NULL, &graph, NULL, NULL) != 0 || !graph || !take_lock())
        return;
    struct origin origin = activity_origin(call->lane);
    struct captured_call around =
        open->kernel_plus_one && is_inside(call, computes) ? call_around(origin) : (struct captured_call){0};
    if (call_does(call, TRAIT_GRAPH_LAUNCH))
        add_child((uintptr_t)graph, graphs_find(open));
    else
        add_node((uintptr_t)graph,
                 (struct node){.site = origin.site, .kernel_plus_one = open->kernel_plus_one, .call = around});
    lock_release(&lock);
}

static bool is_runtimes(const struct open_call *call) {
    return call->function->signature->family == FAMILY_RUNTIME;
}

static bool is_named(const struct call *call, const char *globs) {
    return globs_match(globs, ' ', call->function->signature->name);
}

#define CLONES "cu*GraphClone"
#define DESTROYS "cu*GraphDestroy"
#define UPDATES "cu*GraphExecUpdate*"
#define ADDS_CHILD "cu*GraphAddChildGraphNode"
#define ADDS_UNSEEN_WORK "cu*GraphAddKernelNode* cu*GraphAddNode*"

/* A handle is used again, so what it meant is forgotten before another thread can be given it. */
static void before_call(const struct call *call) {
    if (is_named(call, DESTROYS) && last_node_of(call_argument(call, 0)))
        map_put(&last_node_by_graph, call_argument(call, 0), 0);
}

static void after_call(const struct call *call) {
    if (call->result || is_named(call, DESTROYS) || is_inside(call, is_runtimes) || !take_lock())
        return;
    uint64_t graph = call_argument(call, 1);
    if (call_does(call, TRAIT_INSTANTIATES))
        map_put(&content_by_executable, call_number_at(call, 0), content_of(last_node_of(graph)));
    else if (is_named(call, UPDATES))
        map_put(&content_by_executable, call_argument(call, 0), content_of(last_node_of(graph)));
    else if (is_named(call, CLONES))
        map_put(&last_node_by_graph, call_number_at(call, 0), last_node_of(graph));
    else if (is_named(call, ADDS_CHILD))
        add_child(graph, content_of(last_node_of(call_argument(call, CHILD_PARAMETER))));
    else
        add_node(graph, (struct node){.is_partial = true});
    lock_release(&lock);
}

const struct observer graph_observer = {.names = CLONES " " DESTROYS " " UPDATES " " ADDS_CHILD " " ADDS_UNSEEN_WORK,
                                        .traits = TRAIT_INSTANTIATES,
                                        .essential = true,
                                        .before = before_call,
                                        .after = after_call};

uint32_t graphs_find(const struct open_call *call) {
    return (uint32_t)map_get(&content_by_executable, function_argument(call->function, call->frame, 0));
}

static void list_kernels(const struct kind_row *kind, uint32_t number, int64_t runs) {
    const struct content *content = &store->contents[number];
    for (uint32_t i = 0; i < content->count && !content->is_partial; i++) {
        const struct node *node = node_at(content, i);
        struct kind_row *piece = !node->kernel_plus_one
                                     ? NULL
                                     : kind_of_piece(&(struct kind_row){.parent = kind->header.number,
                                                                        .site = node->site ? node->site : kind->site,
                                                                        .kernel_plus_one = node->kernel_plus_one,
                                                                        .function_plus_one = kind->function_plus_one,
                                                                        .outermost_plus_one = kind->outermost_plus_one,
                                                                        .device_plus_one = kind->device_plus_one,
                                                                        .captured_call = node->call.kind,
                                                                        .opens_call = node->call.is_first_kernel,
                                                                        .flags = KIND_CAPTURED,
                                                                        .work = ACTIVITY_KERNEL,
                                                                        .seen = LAUNCH_UNSEEN});
        if (piece && piece->parent)
            estimate_renew_piece(piece, kind, piece->runs.usual + (uint64_t)runs, 0);
    }
}

/* A kind has one content, unless the table is so full that it stands for a whole line. */
void graphs_list_kernels(const struct open_call *call) {
    const struct kind_row *kind = call->kind;
    uint32_t now = graphs_find(call), before = (uint32_t)map_get(&content_by_kind, kind->header.number);
    if (now == before || !take_lock())
        return;
    before = (uint32_t)map_get(&content_by_kind, kind->header.number);
    map_put(&content_by_kind, kind->header.number, now);
    list_kernels(kind, before, -ONE_RUN);
    list_kernels(kind, now, ONE_RUN);
    lock_release(&lock);
}

static const struct node *next_with(struct content *content, uint64_t kernel_plus_one) {
    for (uint32_t i = 0; i < content->count; i++) {
        uint32_t at = (content->next + i) % content->count;
        if (node_at(content, at)->kernel_plus_one == kernel_plus_one) {
            content->next = at + 1;
            return node_at(content, at);
        }
    }
    return NULL;
}

MAY_RACE struct captured_call graphs_attribute(uint32_t graph, struct activity_event *activity) {
    const struct node *node = next_with(&store->contents[graph], activity->kernel_plus_one);
    if (!node)
        node = next_with(&store->contents[graph], 0);
    if (node && node->site)
        activity->site = node->site;
    return node ? node->call : (struct captured_call){0};
}
