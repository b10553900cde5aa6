#include "shim/stacks/variants.h"

#include "common/block.h"
#include "shim/base/hash.h"
#include "shim/base/map.h"
#include "shim/process/trace.h"
#include "shim/stacks/tree.h"
#include "shim/store/table.h"

#include <errno.h>

enum {
    MOST_LAYERS = 1 << 17,
    MOST_VARIANTS = 1 << 18,
};

static struct lock lock;
static struct map layers, parents, sites, layers_by_site, last_variants;
static uint32_t layer_count, variant_count;

static bool has_room(uint32_t count, uint32_t most) {
    bool has = count < most && tree_has_room_for_layers();
    if (!has)
        table_note_bound(BOUND_LAYERS);
    return has;
}

uint32_t layer_number(uint32_t parent, struct span name, struct span type, uint64_t shape) {
    uint64_t key =
        hash_mix(hash_mix(checksum(name.text, name.length), parent), checksum(type.text, type.length) + shape);
    uint32_t layer = (uint32_t)map_get(&layers, key);
    if (layer || !has_room(LOAD(layer_count), MOST_LAYERS))
        return layer;
    int saved_errno = errno;
    lock_take(&lock);
    if (!(layer = (uint32_t)map_get(&layers, key))) {
        layer = FETCH_ADD(layer_count, 1) + 1;
        struct note note = note_begin(NOTE(stack));
        note_format(&note, FIELD(stack, layer), "%u %u\t%.*s\t%.*s", layer, parent, SPAN_ARGUMENTS(type),
                    SPAN_ARGUMENTS(name));
        trace_note(&note);
        map_put(&parents, layer, parent);
        map_put(&layers, key, layer);
    }
    lock_release(&lock);
    errno = saved_errno;
    return layer;
}

uint32_t layer_parent(uint32_t layer) {
    return (uint32_t)map_get(&parents, layer);
}

static uint64_t key_of(uint32_t stack, uint32_t layer, enum phase phase) {
    return (uint64_t)layer << 32 | site_in_phase(stack, phase);
}

RARELY_CALLED static uint32_t add_variant(uint32_t stack, uint32_t layer, enum phase phase) {
    uint32_t site = 0;
    if (FIRST_LAYER_VARIANT + map_get(&last_variants, stack) == SITE_VARIANTS) {
        table_note_bound(BOUND_LAYERS);
    } else if (has_room(LOAD(variant_count), MOST_VARIANTS)) {
        int saved_errno = errno;
        lock_take(&lock);
        uint32_t count = (uint32_t)map_get(&last_variants, stack);
        if (!(site = (uint32_t)map_get(&sites, key_of(stack, layer, phase))) &&
            FIRST_LAYER_VARIANT + count < SITE_VARIANTS) {
            site = stack | (FIRST_LAYER_VARIANT + count) << SITE_VARIANT_SHIFT;
            struct note note = note_begin(NOTE(stack));
            note_format(&note, FIELD(stack, variant), "%u %u %u", site, layer, phase);
            trace_note(&note);
            FETCH_ADD(variant_count, 1);
            map_put(&last_variants, stack, count + 1);
            map_put(&layers_by_site, site, layer);
            map_put(&sites, key_of(stack, layer, phase), site);
        }
        lock_release(&lock);
        errno = saved_errno;
    }
    while (!site && (layer = layer_parent(layer)))
        site = (uint32_t)map_get(&sites, key_of(stack, layer, phase));
    return site ? site : site_in_phase(stack, phase);
}

uint32_t variant_site(uint32_t site, uint32_t layer, enum phase phase) {
    uint32_t stack = site_plain(site) & ~(uint32_t)SITE_BACKWARD;
    if (!layer)
        return site_in_phase(stack, phase);
    site = (uint32_t)map_get(&sites, key_of(stack, layer, phase));
    return LIKELY(site) ? site : add_variant(stack, layer, phase);
}

uint32_t variant_layer(uint32_t site) {
    return site >> SITE_VARIANT_SHIFT < FIRST_LAYER_VARIANT
               ? 0
               : (uint32_t)map_get(&layers_by_site, site & ~(uint32_t)SITE_BACKWARD);
}

void variants_after_fork(void) {
    struct map *all[] = {&layers, &parents, &sites, &layers_by_site, &last_variants};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        map_clear(all[i]);
    layer_count = variant_count = 0;
}
