/* The operations of cuDNN's backend API. A fused graph is named after its main operation. */
#include "tools/libraries/cudnn/attention_mask.h"
#include "tools/libraries/cudnn/cudnn.h"
#include "tools/libraries/cudnn/cudnn_numbers.h"
#include "tools/libraries/cudnn/plan.h"

#include <stdio.h>

enum {
    MAX_NODES = 512,
    FORWARD_ATTENTION_PRODUCTS = 2
};

struct graph {
    const struct object *object;
    const struct object *nodes[MAX_NODES];
    int64_t types[MAX_NODES];
    size_t count;
};

static const struct object *child(const struct object *node, uint32_t attribute) {
    return object_attribute_child(node, attribute, 0);
}

static struct tensor tensor_at(const struct object *node, uint32_t attribute) {
    struct tensor tensor;
    tensor_decode(&tensor, child(node, attribute));
    return tensor;
}

static bool is_virtual(const struct object *node, uint32_t attribute) {
    return value_integer(object_attribute(child(node, attribute), ATTR_TENSOR_IS_VIRTUAL), 0);
}

/* "relu_fwd" for a pointwise node, "reduction" for CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR. */
static void node_name(char *name, size_t size, const struct object *node) {
    const struct object *pointwise = child(node, ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    if (pointwise)
        enum_short_name(name, size, object_attribute(pointwise, ATTR_POINTWISE_MODE), 2);
    else
        enum_short_name(name, size, backend_type(node), 3);
    char *suffix = strstr(name, "_descriptor");
    if (suffix)
        *suffix = '\0';
}

static size_t count_type(const struct graph *graph, int64_t type) {
    size_t count = 0;
    for (size_t i = 0; i < graph->count; i++)
        count += graph->types[i] == type;
    return count;
}

static const struct object *first_of_type(const struct graph *graph, int64_t type) {
    for (size_t i = 0; i < graph->count; i++)
        if (graph->types[i] == type)
            return graph->nodes[i];
    return NULL;
}

static int64_t from_end(const struct dims *dims, size_t place) {
    return dims->count >= place ? dims->items[dims->count - place] : -1;
}

/* Counts the products of attention: two forward, and five backward. */
static void add_attention(struct op_draft *draft, const struct graph *graph, const struct tensor *q,
                          const struct tensor *k, const struct tensor *v, bool backward) {
    op_draft_set_kind(draft, backward ? "attention_bwd" : "attention_fwd");
    op_add_tensor(draft, "q", q);
    op_add_type(draft, "dtype", q->type);
    op_add_tensor(draft, "k", k);
    op_add_tensor(draft, "v", v);
    enum attention_mask mask = attention_mask_of(graph->object);
    if (mask != MASK_NONE)
        op_add_word(draft, "mask", attention_mask_name(mask));
    int64_t queries = from_end(&q->dims, 2), keys = from_end(&k->dims, 2);
    int64_t heads = queries < 0 || keys < 0 ? -1 : dims_product(&q->dims, 0, q->dims.count - 2);
    double scores = attention_mask_scores(mask, (double)queries, (double)keys);
    double key_width = (double)from_end(&q->dims, 1), value_width = (double)from_end(&v->dims, 1);
    if (heads >= 0 && scores >= 0 && key_width >= 0 && value_width >= 0)
        draft->shape.flops =
            2 * (double)heads * scores * (backward ? 3 * key_width + 2 * value_width : key_width + value_width);
}

static struct tensor transposed(struct tensor tensor) {
    struct dims *both[] = {&tensor.dims, &tensor.strides};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        int64_t last = from_end(both[i], 1);
        if (both[i]->count >= 2) {
            both[i]->items[both[i]->count - 1] = from_end(both[i], 2);
            both[i]->items[both[i]->count - 2] = last;
        }
    }
    return tensor;
}

static bool has_softmax(const struct graph *graph) {
    for (size_t i = 0; i < graph->count; i++) {
        char name[OP_WORD_SIZE];
        node_name(name, sizeof name, graph->nodes[i]);
        if (strcmp(name, "exp") == 0 || strcmp(name, "softmax") == 0)
            return true;
    }
    return false;
}

/*
 * Attention that is spelled out as products around a softmax. The products whose left side is in memory are Q·Kᵀ and,
 * going backward, dO·Vᵀ. Going forward, the other product is P·V.
 */
static bool describe_composite_attention(struct op_draft *draft, const struct graph *graph) {
    size_t products = count_type(graph, BACKEND_MATMUL);
    if (products < FORWARD_ATTENTION_PRODUCTS || !has_softmax(graph))
        return false;
    bool backward = products > FORWARD_ATTENTION_PRODUCTS;
    const struct object *scores = NULL, *values = NULL;
    for (size_t i = 0; i < graph->count; i++) {
        if (graph->types[i] != BACKEND_MATMUL)
            continue;
        bool from_memory = !is_virtual(graph->nodes[i], ATTR_OPERATION_MATMUL_ADESC);
        if (from_memory && !scores)
            scores = graph->nodes[i];
        else if (from_memory == backward && !values)
            values = graph->nodes[i];
    }
    struct tensor q = tensor_at(scores, ATTR_OPERATION_MATMUL_ADESC),
                  v = tensor_at(values, ATTR_OPERATION_MATMUL_BDESC);
    struct tensor k = transposed(tensor_at(scores, ATTR_OPERATION_MATMUL_BDESC));
    if (backward)
        v = transposed(v);
    add_attention(draft, graph, &q, &k, &v, backward);
    return true;
}

static bool describe_attention(struct op_draft *draft, const struct graph *graph) {
    const struct object *forward = first_of_type(graph, BACKEND_SDPA_FORWARD);
    const struct object *node = forward ? forward : first_of_type(graph, BACKEND_SDPA_BACKWARD);
    if (!node)
        return describe_composite_attention(draft, graph);
    uint32_t first = forward ? ATTR_SDPA_FWD_QDESC : ATTR_SDPA_BWD_QDESC;
    struct tensor q = tensor_at(node, first), k = tensor_at(node, first + 1), v = tensor_at(node, first + 2);
    if (from_end(&k.dims, 1) != from_end(&q.dims, 1))
        k = transposed(k);
    add_attention(draft, graph, &q, &k, &v, !forward);
    return true;
}

static const struct object *describe_convolution_node(struct op_draft *draft, const struct graph *graph) {
    static const struct {
        enum backend_type type;
        const char *kind;
        uint32_t x, w, y, descriptor;
    } directions[] = {
        {BACKEND_CONVOLUTION_FORWARD, "conv_fwd", ATTR_CONV_FORWARD_X, ATTR_CONV_FORWARD_W, ATTR_CONV_FORWARD_Y,
         ATTR_CONV_FORWARD_CONV_DESC},
        {BACKEND_CONVOLUTION_BACKWARD_DATA, "conv_bwd_data", ATTR_CONV_BWD_DATA_DX, ATTR_CONV_BWD_DATA_W,
         ATTR_CONV_BWD_DATA_DY, ATTR_CONV_BWD_DATA_CONV_DESC},
        {BACKEND_CONVOLUTION_BACKWARD_FILTER, "conv_bwd_filter", ATTR_CONV_BWD_FILTER_X, ATTR_CONV_BWD_FILTER_DW,
         ATTR_CONV_BWD_FILTER_DY, ATTR_CONV_BWD_FILTER_CONV_DESC},
    };
    for (size_t i = 0; i < COUNT_OF(directions); i++) {
        const struct object *node = first_of_type(graph, directions[i].type);
        if (node) {
            op_draft_set_kind(draft, directions[i].kind);
            op_add_convolution(draft, child(node, directions[i].x), child(node, directions[i].w),
                               child(node, directions[i].y), child(node, directions[i].descriptor));
            return node;
        }
    }
    return NULL;
}

static const struct object *describe_matmul_node(struct op_draft *draft, const struct graph *graph) {
    const struct object *node = first_of_type(graph, BACKEND_MATMUL);
    if (!node)
        return NULL;
    struct tensor a = tensor_at(node, ATTR_OPERATION_MATMUL_ADESC), c = tensor_at(node, ATTR_OPERATION_MATMUL_CDESC);
    struct value compute = object_attribute(child(node, ATTR_OPERATION_MATMUL_DESC), ATTR_MATMUL_COMP_TYPE);
    op_draft_set_kind(draft, "matmul");
    op_add_product(draft, from_end(&c.dims, 2), from_end(&c.dims, 1), from_end(&a.dims, 1),
                   dims_product(&c.dims, 0, c.dims.count - 2), a.type);
    op_add_type(draft, "compute_type", data_type_of_cudnn(value_integer(compute, -1)))->is_usual = true;
    if (count_type(graph, BACKEND_MATMUL) > 1)
        draft->shape.flops = -1;
    return node;
}

static const struct object *describe_norm_node(struct op_draft *draft, const struct graph *graph) {
    const struct object *forward = first_of_type(graph, BACKEND_NORM_FORWARD);
    const struct object *node = forward ? forward : first_of_type(graph, BACKEND_NORM_BACKWARD);
    if (!node)
        return NULL;
    char mode[OP_NAME_SIZE - 4], kind[OP_NAME_SIZE];
    struct tensor x = tensor_at(node, forward ? ATTR_NORM_FWD_XDESC : ATTR_NORM_BWD_XDESC);
    enum_short_name(mode, sizeof mode, object_attribute(node, forward ? ATTR_NORM_FWD_MODE : ATTR_NORM_BWD_MODE), 1);
    snprintf(kind, sizeof kind, "%s_%s", strstr(mode, "norm") ? mode : "norm", forward ? "fwd" : "bwd");
    op_draft_set_kind(draft, kind);
    op_add_tensor(draft, "x", &x);
    op_add_storage(draft, &x);
    return node;
}

static const struct object *describe_first_node(struct op_draft *draft, const struct graph *graph) {
    const struct object *node = graph->nodes[0];
    struct tensor x = tensor_at(node, ATTR_OPERATION_POINTWISE_XDESC);
    char kind[OP_WORD_SIZE];
    for (size_t i = 0; !x.dims.count && i < node->settings.count; i++)
        x = tensor_at(node, node->settings.items[i]->key);
    node_name(kind, sizeof kind, node);
    if (*kind)
        op_draft_set_kind(draft, kind);
    op_add_tensor(draft, "x", &x);
    op_add_storage(draft, &x);
    return node;
}

static void add_fused_nodes(struct op_draft *draft, const struct graph *graph, const struct object *main_node) {
    struct text names = {0};
    for (size_t i = 0; i < graph->count; i++) {
        char name[OP_WORD_SIZE];
        node_name(name, sizeof name, graph->nodes[i]);
        if (graph->nodes[i] != main_node)
            text_format(&names, "%s%s", names.length ? "+" : "", *name ? name : "unknown");
    }
    if (names.length)
        op_add_word(draft, "fused", text_string(&names));
    text_free(&names);
}

static void describe_graph(struct op_draft *draft, const struct object *object) {
    struct graph graph = {.object = object};
    const struct object *node;
    while (graph.count < MAX_NODES && (node = object_attribute_child(object, ATTR_OPERATIONGRAPH_OPS, graph.count))) {
        graph.types[graph.count] = value_integer(backend_type(node), -1);
        graph.nodes[graph.count++] = node;
    }
    if (!graph.count)
        return;
    if (!describe_attention(draft, &graph)) {
        node = describe_convolution_node(draft, &graph);
        node = node ? node : describe_matmul_node(draft, &graph);
        node = node ? node : describe_norm_node(draft, &graph);
        add_fused_nodes(draft, &graph, node ? node : describe_first_node(draft, &graph));
    }
    if (graph.count > 1)
        op_add_number(draft, "nodes", (int64_t)graph.count)->is_usual = true;
}

void describe_plan(struct op_draft *draft, const struct object *object) {
    struct plan plan;
    plan_decode(&plan, object);
    describe_graph(draft, plan.graph);
    draft->workspace_required = plan.workspace;
    draft->is_fallback = plan.heuristic_mode == HEURISTIC_MODE_FALLBACK;
    if (plan.engine >= 0) {
        struct text tag = {0};
        plan_add_tag(&tag, &plan);
        op_draft_set_algorithm(draft, text_span(&tag));
        text_free(&tag);
    }
    /* Plans that were loaded from JSON have no visible graph, and only their text tells them apart. */
    struct value source = object_attribute(object, ATTR_EXECUTION_PLAN_JSON_REPRESENTATION);
    if (source.bytes)
        draft->algorithm_key ^= map_key((struct span){(const char *)source.bytes, source.count * source.size});
}

void describe_execution(struct op_draft *draft, const struct objects *objects, const struct arguments *arguments) {
    describe_plan(draft, objects_argument(objects, arguments, "executionPlan"));
    if (object_attribute(objects_argument(objects, arguments, "variantPack"), ATTR_VARIANT_PACK_OVERRIDE_UNIQUE_IDS)
            .count) {
        op_add_word(draft, "shapes", "overridden");
        draft->shape.flops = -1;
    }
}

uint64_t execution_identity(const struct objects *objects, const struct arguments *arguments) {
    const struct object *plan = objects_argument(objects, arguments, "executionPlan");
    const struct object *pack = objects_argument(objects, arguments, "variantPack");
    bool is_fixed = backend_is_final(plan) && !object_attribute_record(pack, ATTR_VARIANT_PACK_OVERRIDE_UNIQUE_IDS);
    return is_fixed ? plan->serial : 0;
}
