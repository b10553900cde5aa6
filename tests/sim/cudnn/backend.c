/* The backend API's entry points. A handle is a small allocation, so a destroyed one's address is reused at once. */
#include "cudnn/node.h"

struct backend_handle {
    struct node *node;
};

static struct node *node_of(cudnnBackendDescriptor_t descriptor) {
    return descriptor ? ((struct backend_handle *)descriptor)->node : NULL;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t *descriptor) {
    SIM_CALL();
    REQUIRE(descriptor);
    struct backend_handle *handle = malloc(sizeof *handle);
    if (!handle)
        return CUDNN_STATUS_ALLOC_FAILED;
    handle->node = node_create(type);
    *descriptor = handle;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
    SIM_CALL();
    if (descriptor)
        node_release(node_of(descriptor));
    free(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t set_children(struct node *node, cudnnBackendAttributeName_t name, int64_t count,
                                  const cudnnBackendDescriptor_t *descriptors) {
    struct node *children[count + 1];
    for (int64_t i = 0; i < count; i++) {
        children[i] = node_of(descriptors[i]);
        REQUIRE(children[i]);
        if (!children[i]->finalized)
            return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
    }
    node_set(node, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, children);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    SIM_CALL();
    struct node *node = node_of(descriptor);
    REQUIRE(node && !node->finalized && count >= 0 && (values || !count));
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR)
        return set_children(node, name, count, values);
    node_set(node, name, type, count, values);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
    SIM_CALL();
    struct node *node = node_of(descriptor);
    REQUIRE(node);
    if (!node->finalized)
        TRY(engines_finalize(node));
    node->finalized = true;
    return CUDNN_STATUS_SUCCESS;
}

/* Descriptors are read into ones that the caller has created. */
static cudnnStatus_t get_children(const struct attribute *attribute, int64_t count,
                                  cudnnBackendDescriptor_t *descriptors) {
    for (int64_t i = 0; i < count; i++) {
        struct backend_handle *handle = descriptors[i];
        struct node *child = ((struct node *const *)attribute->values)[i];
        REQUIRE(handle && handle->node->type == child->type);
        node_retain(child);
        node_release(handle->node);
        handle->node = child;
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t requested, int64_t *count,
                                       void *values) {
    SIM_CALL();
    const struct node *node = node_of(descriptor);
    REQUIRE(node && requested >= 0);
    if (!node->finalized)
        return CUDNN_STATUS_NOT_INITIALIZED;
    const struct attribute *attribute = node_find(node, name);
    const int64_t available = attribute ? attribute->count : 0, copied = values ? MIN(available, requested) : 0;
    SET_OPTIONAL(count, values && requested ? copied : available);
    if (!copied)
        return CUDNN_STATUS_SUCCESS;
    REQUIRE(type == attribute->type);
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR)
        return get_children(attribute, copied, values);
    memcpy(values, attribute->values, copied * attribute_element_size(type));
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_descriptor,
                                  cudnnBackendDescriptor_t pack_descriptor) {
    HANDLE_CALL();
    const struct node *plan = node_of(plan_descriptor), *pack = node_of(pack_descriptor);
    REQUIRE(plan && plan->finalized && plan->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    REQUIRE(pack && pack->finalized && pack->type == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    char label[LABEL_SIZE];
    plan_label(plan, label);
    return launch_labelled(handle, label);
}
