/*
 * A module does not know its name. Only its parent's `_modules` has it, and the parent may not be on the stack:
 * `blocks.3` is called by the model and not by the ModuleList, and by nobody when it is recomputed.
 *
 * So when a module has no known parent, the shim walks the trees of all modules that are the `self` of an outer frame,
 * and remembers each child's parent. A module's layer is then its parent's, plus the key under which the parent still
 * holds it. One that nobody holds is a model. Python reuses addresses, so an answer is kept only for a moment.
 */
#include "shim/frameworks/pytorch/modules.h"

#include "common/block.h"
#include "shim/base/hash.h"
#include "shim/base/map.h"
#include "shim/frameworks/framework.h"
#include "shim/frameworks/objects.h"
#include "shim/stacks/attempt.h"
#include "shim/stacks/python.h"
#include "shim/stacks/variants.h"

#include <errno.h>

enum {
    RECENT_MODULES = 1 << 14,
    ANSWER_BITS = 20,
    IS_LONE = 1 << (ANSWER_BITS - 1), /* it has neither parent nor child, like a loss that is made for one call */
    MOST_DEPTH = 24,
    MOST_VISITS = 1 << 17,
    LONGEST_NAME = 128,
};

static struct map parents;
static uint32_t changes;

/* Each has the high bits of a key, and in the rest the layer with IS_LONE. Keys of walked trees are there too. */
static uint64_t recent[RECENT_MODULES];

struct naming {
    const struct caller *caller;
    const struct interpreter *python;
    uint64_t epoch;
};

static uint64_t key_of(const struct naming *naming, const char *module, const char *type) {
    return hash_mix((uintptr_t)module + ((uintptr_t)type << 17), naming->epoch);
}

static bool recall(uint64_t key, uint32_t *answer) {
    uint64_t entry = __atomic_load_n(&recent[key % RECENT_MODULES], __ATOMIC_RELAXED);
    *answer = entry & ((1U << ANSWER_BITS) - 1);
    return !((entry ^ key) >> ANSWER_BITS);
}

static uint32_t remember(uint64_t key, uint32_t answer) {
    __atomic_store_n(&recent[key % RECENT_MODULES], key >> ANSWER_BITS << ANSWER_BITS | answer, __ATOMIC_RELAXED);
    return answer;
}

bool module_is_one(const struct interpreter *python, const char *local) {
    return object_attribute(python, object_out_of_cell(python, local), "_modules");
}

bool module_is_training(const struct interpreter *python, const char *module) {
    return object_attribute(python, module, "training") == python->truth;
}

static struct items children_of(const struct naming *naming, const char *module) {
    return items_of(naming->python, object_attribute(naming->python, module, "_modules"));
}

/* NULL unless the parent that is remembered for the module still holds it. */
static const char *key_in_parent(const struct naming *naming, const char *module, const char **parent) {
    *parent = (const char *)map_get(&parents, (uintptr_t)module);
    for (struct items children = children_of(naming, *parent); items_next(&children);)
        if (children.value == module)
            return children.key;
    return NULL;
}

/* A module that has several parents keeps the first, as in named_modules(). */
static void walk_tree(const struct naming *naming, const char *module, unsigned depth, unsigned *visits) {
    for (struct items children = children_of(naming, module); ++*visits < MOST_VISITS && items_next(&children);) {
        const char *parent = (const char *)map_get(&parents, (uintptr_t)children.value);
        if (parent != module && key_in_parent(naming, children.value, &parent))
            continue;
        map_remember(&parents, (uintptr_t)children.value, (uintptr_t)module);
        if (depth < MOST_DEPTH)
            walk_tree(naming, children.value, depth + 1, visits);
    }
}

struct selves {
    const struct caller *caller;
    unsigned count;
    const char *objects[MOST_PYTHON_FRAMES];
};

static void read_selves(void *argument) {
    struct selves *selves = argument;
    selves->count = python_first_locals(selves->caller->python, selves->caller->state, selves->objects);
}

/* The outermost first, and each once in an epoch, until one holds the module. */
__attribute__((noinline)) static void walk_outer_trees(const struct naming *naming, const char *module) {
    struct selves selves = {.caller = naming->caller};
    const char *parent = NULL;
    uint32_t unused;
    attempt(read_selves, &selves);
    while (selves.count-- && !key_in_parent(naming, module, &parent)) {
        const char *self = object_out_of_cell(naming->python, selves.objects[selves.count]);
        if (self == module)
            return;
        if (!recall(key_of(naming, self, NULL), &unused)) {
            remember(key_of(naming, self, NULL), 0);
            walk_tree(naming, self, 0, &(unsigned){0});
        }
    }
}

/* DistributedDataParallel, FSDP and torch.compile each put a module of their own around the user's. */
static const char *wrapped_by(const struct naming *naming, const char *module) {
    static const char keys[][28] = {"_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module",
                                    "_forward_module"};
    struct items children = children_of(naming, module);
    if (!items_next(&children))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (object_string_is(naming->python, children.key, keys[i]))
            return children.value;
    char buffer[LONGEST_NAME];
    struct text type = text_in(buffer, sizeof buffer);
    if (object_string_is(naming->python, children.key, "module"))
        object_add_type_name(naming->python, module, &type);
    return globs_match("*DataParallel DeepSpeedEngine", ' ', span_of(type.bytes)) ? children.value : NULL;
}

static const char *unwrapped(const struct naming *naming, const char *module) {
    const char *inner;
    for (unsigned depth = 0; depth < MOST_DEPTH && (inner = wrapped_by(naming, module)); depth++)
        module = inner;
    return module;
}

/* The names and types of its children. 0 if it has none. */
static uint64_t shape_of(const struct naming *naming, const char *module) {
    uint64_t shape = 0;
    for (struct items children = children_of(naming, module); items_next(&children);) {
        char buffer[2 * LONGEST_NAME];
        struct text text = text_in(buffer, sizeof buffer);
        object_add_string(naming->python, children.key, &text);
        object_add_type_name(naming->python, unwrapped(naming, children.value), &text);
        shape = hash_mix(shape, checksum(text.bytes, text.length));
    }
    return shape;
}

__attribute__((noinline)) static uint32_t number_of(const struct naming *naming, const char *module, uint32_t parent,
                                                    const char *key) {
    char buffers[2][LONGEST_NAME];
    struct text name = text_in(buffers[0], LONGEST_NAME), type = text_in(buffers[1], LONGEST_NAME);
    module = unwrapped(naming, module);
    object_add_string(naming->python, key, &name);
    object_add_type_name(naming->python, module, &type);
    uint64_t shape = parent ? 0 : shape_of(naming, module);
    uint32_t layer = type.length ? layer_number(parent, span_of(name.bytes), span_of(type.bytes), shape) : 0;
    return !layer ? parent : parent || shape ? layer : layer | IS_LONE;
}

static uint32_t name_module(const struct naming *naming, const char *module, unsigned depth) {
    uint64_t own_key = key_of(naming, module, object_type(naming->python, module));
    uint32_t answer;
    if (recall(own_key, &answer))
        return answer;
    const char *parent = NULL, *key = key_in_parent(naming, module, &parent);
    if (!key) {
        walk_outer_trees(naming, module);
        key = key_in_parent(naming, module, &parent);
    }
    if (!key || depth == MOST_DEPTH)
        return remember(own_key, number_of(naming, module, 0, NULL));
    uint32_t outer = name_module(naming, parent, depth + 1) & ~(uint32_t)IS_LONE;
    return remember(own_key,
                    !outer || wrapped_by(naming, parent) == module ? outer : number_of(naming, module, outer, key));
}

/* The check of the layouts: what is called as a module must have an attribute dictionary with `_modules` in it. */
RARELY_CALLED static uint32_t name_running(const struct naming *naming, const char *module) {
    static bool has_passed, told;
    static uint32_t failures;
    int saved_errno = errno;
    uint32_t answer = 0;
    if (!LOAD(has_passed) && module_is_one(naming->python, module))
        STORE(has_passed, true);
    if (LOAD(has_passed))
        answer = name_module(naming, module, 0);
    else if (FETCH_ADD(failures, 1) >= MOST_DEPTH)
        framework_note_off(&told, "PyTorch", "layers", "its modules cannot be read in this Python");
    errno = saved_errno;
    return answer;
}

struct search {
    const struct caller *caller;
    const char *const *methods;
    const char *frame, *module, *type;
};

READS_ANYTHING static void find_next(void *argument) {
    struct search *search = argument;
    const struct interpreter *python = search->caller->python;
    search->module = python_next_self(python, search->caller->state, &search->frame, search->methods);
    search->type = search->module ? *(const char *const *)(search->module + python->layout.type) : NULL;
}

/* A lone module that another calls is part of that one. */
struct running modules_running(const struct caller *caller, const char *const methods[2]) {
    struct naming naming = {caller, caller->python, caller->period + ((uint64_t)LOAD(changes) << 36)};
    struct search search = {caller, methods, NULL, NULL, NULL};
    struct running running = {0};
    for (uint32_t answer = IS_LONE; answer & IS_LONE && attempt(find_next, &search) && search.module;) {
        if (UNLIKELY(!recall(key_of(&naming, search.module, search.type), &answer)))
            answer = name_running(&naming, search.module);
        running = (struct running){answer & ~(uint32_t)IS_LONE, search.module, answer & IS_LONE};
    }
    return running;
}

void modules_may_have_changed(void) {
    FETCH_ADD(changes, 1);
}

void modules_after_fork(void) {
    modules_may_have_changed();
}
