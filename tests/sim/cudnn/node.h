/* The contents of a backend descriptor. Parents hold a child's node, so the child's handle may be destroyed first. */
#pragma once

#include "cudnn/library.h"

struct attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    struct attribute *next;
    _Alignas(int64_t) char values[]; /* Descriptors are stored as their nodes. */
};

struct node {
    cudnnBackendDescriptorType_t type;
    _Atomic int references;
    bool finalized;
    struct attribute *attributes;
};

size_t attribute_element_size(cudnnBackendAttributeType_t type);

struct node *node_create(cudnnBackendDescriptorType_t type);
struct node *node_retain(struct node *node);
void node_release(struct node *node);
void node_set(struct node *node, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
              const void *values);
/* These accept a NULL node, and give NULL or 0 for what is missing. */
const struct attribute *node_find(const struct node *node, cudnnBackendAttributeName_t name);
struct node *node_child(const struct node *node, cudnnBackendAttributeName_t name);
int64_t node_integer(const struct node *node, cudnnBackendAttributeName_t name);

/* Adds the attributes that the library works out when a descriptor is finalised. */
cudnnStatus_t engines_finalize(struct node *node);
void plan_label(const struct node *plan, char label[LABEL_SIZE]);
