/* The node of a graph that the calling thread runs, as a layer and a phase. */
#pragma once

#include "common/format.h"
#include "shim/bind/module.h"

void nodes_hook(const struct module *module);

struct node_place {
    bool is_in_node;
    uint32_t layer;
    enum phase phase;
};

/* `model` is the layer of the running function. */
struct node_place nodes_current(uint32_t model);

void nodes_after_fork(void);
