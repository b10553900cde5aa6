/*
 * For its memory profiler, TensorFlow keeps the name of the node that each thread runs, profiler or not. A name is a
 * path: "model/conv/Relu" is an operation of the layer "model/conv", and "gradient_tape/model/conv/ReluGrad" is one of
 * its backward pass.
 */
#include "shim/frameworks/tensorflow/nodes.h"

#include "common/block.h"
#include "common/glob.h"
#include "shim/arch/arch.h"
#include "shim/base/hash.h"
#include "shim/base/map.h"
#include "shim/frameworks/framework.h"
#include "shim/stacks/variants.h"

enum {
    LONGEST_NAME = 512, /* that is read */
    MOST_LENGTH = 1 << 14,
    LONGEST_PATH = 16,
    MOST_DOUBTS = 1000,
};

/* A MemoryDebugAnnotation starts with a string_view: a length and an address, in its C++ library's order. */
static const uintptr_t *(*annotation_of_thread)(void);

static struct map places_by_name, forward_layers;
static bool is_off;
static uint32_t doubts; /* in a row */

static void stay_off(const char *reason) {
    framework_note_off(&is_off, "TensorFlow", "layers", reason);
}

void nodes_hook(const struct module *module) {
    if (!annotation_of_thread)
        STORE(annotation_of_thread,
              dynamic_address(&module->dynamic,
                              span_of("_ZN3tsl8profiler27ScopedMemoryDebugAnnotation27ThreadMemoryDebugAnnotationEv")));
}

/* The check of the layout: a name is printable, and has no spaces. */
static bool is_name(struct span name) {
    for (size_t i = 0; i < name.length; i++)
        if (name.text[i] <= ' ' || name.text[i] > '~')
            return false;
    return true;
}

/* A backward node lies deeper than its layer, by the name of the forward operation. */
static uint32_t layer_inside(uint32_t outer, struct span part, bool is_backward) {
    uint64_t key = hash_mix(checksum(part.text, part.length), outer) | 1;
    uint32_t layer = (uint32_t)map_get(&forward_layers, key);
    if (!layer && !is_backward && (layer = layer_number(outer, part, (struct span){"", 0}, 0)))
        map_remember(&forward_layers, key, layer);
    return layer;
}

/* A backward node may first run before its layer is known. */
RARELY_CALLED static struct node_place read_path(struct span path, uint32_t model, bool *is_final) {
    struct node_place place = {true, model, memchr(path.text, '/', path.length) ? PHASE_FORWARD : PHASE_NONE};
    for (unsigned depth = 0; depth < LONGEST_PATH && memchr(path.text, '/', path.length); depth++) {
        struct span part = span_cut(&path, '/');
        if (globs_match(
                "*PartitionedCall* ConstantFolding* *Optimizer while while_* body cond cond_* then else _[0-9]*", ' ',
                part))
            continue;
        if (globs_match("gradient_tape gradients gradients_*", ' ', part)) {
            place.phase = PHASE_BACKWARD;
            continue;
        }
        if (place.layer == model &&
            globs_match("SGD* sgd* [Aa]dam* [Nn]adam* RMSprop* rmsprop* [Aa]dagrad* [Aa]dadelta* "
                        "[Aa]dafactor* [Ll]ion [Ll]amb [Ff]trl [Mm]uon",
                        ' ', part))
            return (struct node_place){true, model, PHASE_OPTIMIZER};
        uint32_t inner = layer_inside(place.layer, part, place.phase == PHASE_BACKWARD);
        *is_final = inner || !memchr(path.text, '/', path.length);
        if (!inner)
            break;
        place.layer = inner;
    }
    return place;
}

struct node_place nodes_current(uint32_t model) {
    const uintptr_t *(*current)(void) = LOAD(annotation_of_thread);
    if (!current)
        stay_off("it does not tell its current node in a known way");
    const uintptr_t *words = LOAD(is_off) ? NULL : current();
    if (!words || !words[0] || !words[1])
        return (struct node_place){0};
    char buffer[LONGEST_NAME];
    size_t length = words[words[0] > words[1]];
    struct span name = {buffer, length < sizeof buffer ? length : sizeof buffer};
    if (length > MOST_LENGTH || !arch_copy(buffer, (const char *)words[words[0] <= words[1]], name.length))
        name = span_of(" ");
    uint64_t key = hash_mix(checksum(name.text, name.length), model) | 1, known = map_get(&places_by_name, key);
    if (LIKELY(known))
        return (struct node_place){true, (uint32_t)(known >> 8), (enum phase)(known >> 1 & 0x7f)};
    if (!is_name(name)) {
        if (FETCH_ADD(doubts, 1) == MOST_DOUBTS)
            stay_off("the names of its nodes are not kept in a known way");
        return (struct node_place){0};
    }
    STORE(doubts, 0);
    bool is_final = true;
    struct node_place place = model ? read_path(name, model, &is_final) : (struct node_place){.is_in_node = true};
    if (is_final)
        map_remember(&places_by_name, key, (uint64_t)place.layer << 8 | (uint64_t)place.phase << 1 | 1);
    return place;
}

void nodes_after_fork(void) {
    map_clear(&places_by_name);
    map_clear(&forward_layers);
}
