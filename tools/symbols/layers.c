#include "tools/symbols/layers.h"

#include "tools/base/alloc.h"
#include "tools/trace/limits.h"

#include <pthread.h>

enum {
    RECENT_BITS = 12,
    LONGEST_PART = 128,
    LONGEST_NAME = 1024
};

static struct map layers;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* `twin` counts the earlier models of the same type in its process. */
static const struct model_layer *intern(const struct model_layer *parent, struct span key, struct span type,
                                        uint64_t twin, uint64_t number) {
    key.length = key.length < LONGEST_PART ? key.length : LONGEST_PART;
    type.length = type.length < LONGEST_PART ? type.length : LONGEST_PART;
    uint64_t parts[] = {(uintptr_t)parent, map_key(key), map_key(type), twin};
    uint64_t whole = map_key((struct span){(const char *)parts, sizeof parts});
    struct model_layer *layer = map_get(&layers, whole);
    if (layer || layers.count >= LIMIT_LAYERS || (parent && strlen(parent->name) > LONGEST_NAME))
        return layer ? layer : parent;
    map_put(&layers, whole, layer = allocate(sizeof *layer));
    layer->key = string_format("%.*s", (int)key.length, key.text);
    layer->type = string_format("%.*s", (int)type.length, type.text);
    /* One with no type is a part of the name of a graph's node. */
    layer->name = parent && parent->parent ? string_format("%s%c%s", parent->name, type.length ? '.' : '/', layer->key)
                                           : layer->key;
    if (!parent)
        layer->label = twin ? string_format("%s#%u", layer->type, (unsigned)twin + 1) : layer->type;
    else if (strspn(layer->name, "0123456789*"))
        layer->label = string_format("%s.%s", parent->model->label, layer->name);
    else
        layer->label = layer->name;
    layer->parent = parent;
    layer->model = parent ? parent->model : layer;
    layer->depth = parent ? parent->depth + 1 : 0;
    layer->number = number;
    return layer;
}

/* In the order of their numbers, so that a parent comes first and twins are counted alike by every command. */
static void resolve_layers(struct stack_index *index) {
    struct map twins = {0};
    for (uint64_t number = 1; number <= index->layers.count; number++) {
        const char *field = map_get(&index->layers, number);
        struct span key = span_of(field ? field : ""), outer = span_cut(&key, '\t'), type = span_cut(&key, '\t');
        const struct model_layer *parent = map_get(&index->resolved_layers, (uint64_t)span_number(outer));
        uintptr_t twin = parent ? 0 : (uintptr_t)map_get(&twins, map_key(type));
        if (!parent)
            map_put(&twins, map_key(type), (void *)(twin + 1));
        const struct model_layer *layer =
            parent && parent->depth >= LIMIT_LAYER_DEPTH ? parent : intern(parent, key, type, twin, number);
        if (field && layer)
            map_put(&index->resolved_layers, number, (void *)layer);
    }
    map_free(&twins, NULL);
    index->has_resolved_layers = true;
}

const struct model_layer *layer_by_number(const struct catalog *catalog, uint64_t number) {
    if (!catalog->stacks->has_resolved_layers) {
        pthread_mutex_lock(&lock);
        resolve_layers(catalog->stacks);
        pthread_mutex_unlock(&lock);
    }
    return map_get(&catalog->stacks->resolved_layers, number);
}

static const struct variant *layers_variant(const struct catalog *catalog, uint32_t site) {
    struct variant *variant = map_get(&catalog->stacks->resolved_variants, site);
    const char *field = variant ? NULL : map_get(&catalog->stacks->variants, site);
    if (!field)
        return variant;
    struct span rest = span_of(field);
    map_put(&catalog->stacks->resolved_variants, site, variant = allocate(sizeof *variant));
    variant->layer = layer_by_number(catalog, (uint64_t)span_number(span_cut(&rest, ' ')));
    variant->phase = (uint64_t)span_number(rest) < PHASES ? (enum phase)span_number(rest) : PHASE_NONE;
    return variant;
}

struct variant sites_variant(const struct catalog *catalog, uint32_t site) {
    uint32_t number = site >> SITE_VARIANT_SHIFT;
    const struct variant *known =
        number >= FIRST_LAYER_VARIANT ? layers_variant(catalog, site & ~(uint32_t)SITE_BACKWARD) : NULL;
    struct variant variant = known ? *known : (struct variant){NULL, number < PHASES ? (enum phase)number : PHASE_NONE};
    variant.phase = site & SITE_BACKWARD ? PHASE_BACKWARD : variant.phase;
    return variant;
}

bool layer_is_numbered(const struct model_layer *layer) {
    return *layer->key && !layer->key[strspn(layer->key, "0123456789*")];
}

/* Of two at one depth. NULL unless they differ only in the numbers of lists. */
static const struct model_layer *pattern_of(const struct model_layer *a, const struct model_layer *b) {
    bool has_same_key = strcmp(a->key, b->key) == 0;
    if (a == b || !a->parent || strcmp(a->type, b->type) != 0 ||
        !(has_same_key || (layer_is_numbered(a) && layer_is_numbered(b))))
        return a == b ? a : NULL;
    const struct model_layer *parent = pattern_of(a->parent, b->parent);
    return parent ? intern(parent, span_of(has_same_key ? a->key : "*"), span_of(a->type), 0, a->number) : NULL;
}

static const struct model_layer *find_in_common(const struct model_layer *a, const struct model_layer *b) {
    while (a && b && a != b) {
        const struct model_layer *pattern = a->depth == b->depth ? pattern_of(a, b) : NULL;
        if (pattern)
            return pattern;
        if (a->depth > b->depth)
            a = a->parent;
        else
            b = b->parent;
    }
    return a == b ? a : NULL;
}

/* An operation asks at each call, and its layers come round in every step. */
const struct model_layer *layers_in_common(const struct model_layer *a, const struct model_layer *b) {
    static _Thread_local struct {
        const struct model_layer *a, *b, *common;
    } recent[1 << RECENT_BITS];
    __typeof__(*recent) *pair = &recent[((uintptr_t)a * 31 + (uintptr_t)b) * 0x9e3779b97f4a7c15 >> (64 - RECENT_BITS)];
    if (pair->a != a || pair->b != b) {
        pthread_mutex_lock(&lock);
        *pair = (__typeof__(*recent)){a, b, find_in_common(a, b)};
        pthread_mutex_unlock(&lock);
    }
    return pair->common;
}

const char *phase_name(enum phase phase) {
    static const char *const names[PHASES] = {NULL, "forward", "backward", "optimizer", "evaluation"};
    return names[phase];
}
