/* The layers of models. Equal ones are the same pointer in all processes, and last until the reader ends. */
#pragma once

#include "tools/trace/call.h"

/* Its texts are not escaped. */
struct model_layer {
    const char *name;  /* as in named_modules(), so empty for a whole model. A compiled function has its own */
    const char *key;   /* the last part of that */
    const char *type;  /* its class */
    const char *label; /* for people: as "h.0", "Sequential.0" or, for a second model, "Sequential#2" */
    const struct model_layer *parent; /* NULL for a model */
    const struct model_layer *model;
    unsigned depth;  /* 0 for a model */
    uint64_t number; /* in the trace that first had it, which is the order in which they were met */
};

/* What a site says besides its stack. */
struct variant {
    const struct model_layer *layer; /* or NULL */
    enum phase phase;
};

/* The process must be loaded. */
struct variant sites_variant(const struct catalog *catalog, uint32_t site);
const struct model_layer *layer_by_number(const struct catalog *catalog, uint64_t number);

static inline const struct model_layer *call_layer(const struct call *call) {
    return sites_variant(call->function->catalog, call->site).layer;
}

/* A compiled one. Accepts NULL. */
static inline bool layer_is_function(const struct model_layer *layer) {
    return layer && !layer->parent && *layer->name;
}

static inline const char *layer_noun(const struct model_layer *layer) {
    return layer_is_function(layer) ? "function" : layer->parent ? "layer" : "model";
}

/* Whether its parent is a list. */
bool layer_is_numbered(const struct model_layer *layer);

/* One that stands for both: h.*.mlp for h.0.mlp and h.1.mlp, or else the innermost around them, or NULL. */
const struct model_layer *layers_in_common(const struct model_layer *a, const struct model_layer *b);

/* NULL for PHASE_NONE. */
const char *phase_name(enum phase phase);
