/* The engines that the backend offers for any graph, and the kernels that they launch. */
#include "cudnn/node.h"

enum {
    ENGINE_COUNT = 8,
    TILE_SIZE = 3,
    STAGES = 2,
    SHARED_MEMORY = 32 << 10
};

static const int64_t heuristic_engines[] = {3, 1}, fallback_engines[] = {0};

static void set_integer(struct node *node, cudnnBackendAttributeName_t name, int64_t value) {
    node_set(node, name, CUDNN_TYPE_INT64, 1, &value);
}

/* Hands the caller's references over to the parent. */
static void adopt(struct node *parent, cudnnBackendAttributeName_t name, size_t count, struct node **children) {
    node_set(parent, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, (int64_t)count, children);
    for (size_t i = 0; i < count; i++) {
        children[i]->finalized = true;
        node_release(children[i]);
    }
}

static struct node *make_knob(cudnnBackendKnobType_t type, int64_t value) {
    struct node *knob = node_create(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
    node_set(knob, CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &type);
    set_integer(knob, CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, value);
    return knob;
}

static struct node *make_config(struct node *graph, int64_t index) {
    struct node *engine = node_create(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    node_set(engine, CUDNN_ATTR_ENGINE_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &graph);
    set_integer(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, index);
    struct node *config = node_create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    struct node *knobs[] = {make_knob(CUDNN_KNOB_TYPE_TILE_SIZE, TILE_SIZE), make_knob(CUDNN_KNOB_TYPE_STAGES, STAGES)};
    adopt(config, CUDNN_ATTR_ENGINECFG_ENGINE, 1, &engine);
    adopt(config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, COUNT_OF(knobs), knobs);
    set_integer(config, CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE, (int64_t)algorithm_workspace(index));
    node_set(config, CUDNN_ATTR_ENGINECFG_SHARED_MEMORY_USED, CUDNN_TYPE_INT32, 1, &(int32_t){SHARED_MEMORY});
    return config;
}

static cudnnStatus_t run_heuristic(struct node *heuristic) {
    struct node *graph = node_child(heuristic, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    const struct attribute *mode = node_find(heuristic, CUDNN_ATTR_ENGINEHEUR_MODE);
    REQUIRE(graph && mode && mode->count == 1);
    const bool fallback = *(const cudnnBackendHeurMode_t *)mode->values == CUDNN_HEUR_MODE_FALLBACK;
    size_t count = fallback ? COUNT_OF(fallback_engines) : COUNT_OF(heuristic_engines);
    if (!fallback && sim_setting("GPUSIM_FALLBACK_ONLY", 0))
        count = 0;
    struct node *configs[COUNT_OF(heuristic_engines)] = {0};
    for (size_t i = 0; i < count; i++)
        configs[i] = make_config(graph, fallback ? fallback_engines[i] : heuristic_engines[i]);
    adopt(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, count, configs);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t set_workspace(struct node *node, cudnnBackendAttributeName_t name, const struct node *config) {
    const struct node *engine = node_child(config, CUDNN_ATTR_ENGINECFG_ENGINE);
    REQUIRE(engine);
    set_integer(node, name, (int64_t)algorithm_workspace(node_integer(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX)));
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t engines_finalize(struct node *node) {
    switch (node->type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
        REQUIRE(node_find(node, CUDNN_ATTR_TENSOR_DIMENSIONS) && node_find(node, CUDNN_ATTR_TENSOR_STRIDES));
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
        REQUIRE(node_child(node, CUDNN_ATTR_OPERATIONGRAPH_OPS));
        set_integer(node, CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT, ENGINE_COUNT);
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
        REQUIRE(node_child(node, CUDNN_ATTR_ENGINE_OPERATION_GRAPH));
        REQUIRE((uint64_t)node_integer(node, CUDNN_ATTR_ENGINE_GLOBAL_INDEX) < ENGINE_COUNT);
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
        return run_heuristic(node);
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
        return set_workspace(node, CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE, node);
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
        return set_workspace(node, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                             node_child(node, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG));
    default:
        return CUDNN_STATUS_SUCCESS;
    }
}

static struct shape shape_of(const struct node *tensor) {
    const struct attribute *dimensions = node_find(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS);
    struct shape shape = {.rank = dimensions ? (int)MIN(dimensions->count, CUDNN_DIM_MAX) : 0};
    for (int i = 0; i < shape.rank; i++)
        shape.dimensions[i] = (int)((const int64_t *)dimensions->values)[i];
    return shape;
}

void plan_label(const struct node *plan, char label[LABEL_SIZE]) {
    static const struct {
        cudnnBackendAttributeName_t x, w;
    } operands[] = {
        [FORWARD] = {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W},
        [BACKWARD_DATA] = {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W},
        [BACKWARD_FILTER] = {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW},
    };
    const struct node *engine =
        node_child(node_child(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG), CUDNN_ATTR_ENGINECFG_ENGINE);
    const struct attribute *operations =
        node_find(node_child(engine, CUDNN_ATTR_ENGINE_OPERATION_GRAPH), CUDNN_ATTR_OPERATIONGRAPH_OPS);
    for (int64_t i = 0; i < operations->count; i++)
        for (enum direction direction = FORWARD; direction <= BACKWARD_FILTER; direction++) {
            const struct node *operation = ((struct node *const *)operations->values)[i];
            const struct shape x = shape_of(node_child(operation, operands[direction].x));
            if (x.rank) {
                const struct shape w = shape_of(node_child(operation, operands[direction].w));
                convolution_label(label, direction, &x, &w);
                return;
            }
        }
    snprintf(label, LABEL_SIZE, "fused_graph_of_%ld", operations->count);
}
