#include "cudnn/node.h"

size_t attribute_element_size(cudnnBackendAttributeType_t type) {
    switch (type) {
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR:
        return 1;
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
        return 8;
    case CUDNN_TYPE_FRACTION:
        return sizeof(cudnnFraction_t);
    default:
        return 4;
    }
}

struct node *node_create(cudnnBackendDescriptorType_t type) {
    struct node *node = sim_allocate(sizeof *node);
    node->type = type;
    return node_retain(node);
}

struct node *node_retain(struct node *node) {
    node->references++;
    return node;
}

void node_release(struct node *node) {
    if (--node->references)
        return;
    for (struct attribute *attribute = node->attributes, *next; attribute; attribute = next) {
        for (int64_t i = 0; attribute->type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < attribute->count; i++)
            node_release(((struct node **)attribute->values)[i]);
        next = attribute->next;
        free(attribute);
    }
    free(node);
}

/* A new value goes in front of the old one, and hides it. */
void node_set(struct node *node, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
              const void *values) {
    const size_t size = count * attribute_element_size(type);
    struct attribute *attribute = sim_allocate(sizeof *attribute + size);
    *attribute = (struct attribute){name, type, count, node->attributes};
    if (size)
        memcpy(attribute->values, values, size);
    for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; i++)
        node_retain(((struct node *const *)values)[i]);
    node->attributes = attribute;
}

const struct attribute *node_find(const struct node *node, cudnnBackendAttributeName_t name) {
    const struct attribute *attribute = node ? node->attributes : NULL;
    while (attribute && attribute->name != name)
        attribute = attribute->next;
    return attribute;
}

static const void *first_value(const struct node *node, cudnnBackendAttributeName_t name,
                               cudnnBackendAttributeType_t type) {
    const struct attribute *attribute = node_find(node, name);
    return attribute && attribute->count && attribute->type == type ? attribute->values : NULL;
}

struct node *node_child(const struct node *node, cudnnBackendAttributeName_t name) {
    struct node *const *child = first_value(node, name, CUDNN_TYPE_BACKEND_DESCRIPTOR);
    return child ? *child : NULL;
}

int64_t node_integer(const struct node *node, cudnnBackendAttributeName_t name) {
    const int64_t *value = first_value(node, name, CUDNN_TYPE_INT64);
    return value ? *value : 0;
}
