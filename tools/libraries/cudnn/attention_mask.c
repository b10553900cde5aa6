#include "tools/libraries/cudnn/attention_mask.h"

#include "tools/libraries/cudnn/cudnn_numbers.h"
#include "tools/libraries/cudnn/plan.h"
#include "tools/state/attribute.h"

enum {
    MAX_NODES = 512,
    MAX_STEPS = 4
};

/* A tensor that holds each score's row or column, and what was done to it since. */
struct position {
    bool is_one;
    int additions, subtractions;
};

static const struct object *child(const struct object *node, uint32_t attribute) {
    return object_attribute_child(node, attribute, 0);
}

static const struct object *node_at(const struct object *graph, size_t index) {
    return index < MAX_NODES ? object_attribute_child(graph, ATTR_OPERATIONGRAPH_OPS, index) : NULL;
}

static int64_t pointwise_mode(const struct object *node) {
    return value_integer(object_attribute(child(node, ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR), ATTR_POINTWISE_MODE),
                         -1);
}

static int64_t tensor_id(const struct object *tensor) {
    return value_integer(object_attribute(tensor, ATTR_TENSOR_UNIQUE_ID), INT64_MIN);
}

static const struct object *producer_of(const struct object *graph, const struct object *tensor) {
    const struct object *node;
    int64_t id = tensor_id(tensor);
    for (size_t i = 0; id != INT64_MIN && (node = node_at(graph, i)); i++)
        if (tensor_id(child(node, ATTR_OPERATION_POINTWISE_YDESC)) == id)
            return node;
    return NULL;
}

static struct position position_in(const struct object *graph, const struct object *tensor, int steps_left) {
    const struct object *node = producer_of(graph, tensor);
    int64_t mode = pointwise_mode(node);
    if (!steps_left || (mode != POINTWISE_ADD && mode != POINTWISE_SUB))
        return (struct position){.is_one = mode == POINTWISE_GEN_INDEX};
    struct position position = position_in(graph, child(node, ATTR_OPERATION_POINTWISE_XDESC), steps_left - 1);
    if (!position.is_one)
        position = position_in(graph, child(node, ATTR_OPERATION_POINTWISE_BDESC), steps_left - 1);
    position.additions += mode == POINTWISE_ADD;
    position.subtractions += mode == POINTWISE_SUB;
    return position;
}

static bool is_in_device_memory(const struct object *tensor) {
    return tensor && !value_integer(object_attribute(tensor, ATTR_TENSOR_IS_VIRTUAL), 0) &&
           !value_integer(object_attribute(tensor, ATTR_TENSOR_IS_BY_VALUE), 0);
}

/* A causal mask compares rows with columns. Aligned at the bottom right, it adds one length and subtracts the other. */
static enum attention_mask mask_of_comparison(const struct object *graph, const struct object *node) {
    struct position x = position_in(graph, child(node, ATTR_OPERATION_POINTWISE_XDESC), MAX_STEPS);
    struct position b = position_in(graph, child(node, ATTR_OPERATION_POINTWISE_BDESC), MAX_STEPS);
    int additions = x.additions + b.additions, subtractions = x.subtractions + b.subtractions;
    if (x.is_one && is_in_device_memory(child(node, ATTR_OPERATION_POINTWISE_BDESC)))
        return MASK_PADDED;
    if (!x.is_one || !b.is_one)
        return MASK_NONE;
    if (!additions && !subtractions)
        return MASK_CAUSAL;
    return additions == 1 && subtractions == 1 ? MASK_CAUSAL_BOTTOM_RIGHT : MASK_BAND;
}

static enum attention_mask mask_of_node(const struct object *graph, const struct object *node) {
    if (pointwise_mode(node) >= POINTWISE_CMP_GT && pointwise_mode(node) <= POINTWISE_CMP_LE)
        return mask_of_comparison(graph, node);
    if (child(node, ATTR_SDPA_FWD_SEQ_LEN_KVDESC) || child(node, ATTR_SDPA_BWD_SEQ_LEN_KVDESC))
        return MASK_PADDED;
    if (value_integer(backend_type(node), -1) != BACKEND_DIAGONAL_BAND_MASK)
        return child(node, ATTR_SDPA_FWD_BLOCK_MASK_DESC) ? MASK_BLOCKS : MASK_NONE;
    if (child(node, ATTR_BAND_MASK_LEFT_BOUND_DESC) || child(node, ATTR_BAND_MASK_SHIFT_RIGHT_BOUND_DESC))
        return MASK_BAND;
    return child(node, ATTR_BAND_MASK_SEQ_LEN_KVDESC) ? MASK_CAUSAL_BOTTOM_RIGHT : MASK_CAUSAL;
}

static enum attention_mask narrowest(enum attention_mask a, enum attention_mask b) {
    return a > b ? a : b;
}

static enum attention_mask mask_among_nodes(const struct object *graph) {
    enum attention_mask mask = MASK_NONE;
    const struct object *node;
    for (size_t i = 0; (node = node_at(graph, i)); i++)
        mask = narrowest(mask, mask_of_node(graph, node));
    return mask;
}

enum attention_mask attention_mask_of(const struct object *graph) {
    const struct object *node, *subgraph = NULL;
    for (size_t i = 0; !subgraph && (node = node_at(graph, i)); i++)
        subgraph = child(node, child(node, ATTR_SDPA_FWD_SUBGRAPH) ? ATTR_SDPA_FWD_SUBGRAPH : ATTR_SDPA_BWD_SUBGRAPH);
    return narrowest(mask_among_nodes(graph), mask_among_nodes(subgraph));
}

const char *attention_mask_name(enum attention_mask mask) {
    static const char *const names[] = {"none", "causal", "causal_bottom_right", "padded", "band", "blocks"};
    return names[mask];
}

/* The diagonal counts half, as in FlashAttention's and cuDNN's benchmarks, so a square is halved exactly. */
double attention_mask_scores(enum attention_mask mask, double queries, double keys) {
    double side = queries < keys ? queries : keys, triangle = side * side / 2;
    switch (mask) {
    case MASK_NONE:
        return queries * keys;
    case MASK_CAUSAL:
        return triangle + (queries - side) * keys;
    case MASK_CAUSAL_BOTTOM_RIGHT:
        return triangle + (keys - side) * queries;
    default:
        return -1;
    }
}
