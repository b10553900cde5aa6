#include "tools/report/flames.h"

enum {
    MOST_FRAMES = 1500,
    LONGEST_NAME = 60,
};

struct flame {
    const struct stack *stack;
    uint64_t device_ns, backward_ns; /* with the frames inside it */
    size_t index;
};

/* A caller has at least the time of what it calls, and so comes first. */
static int compare_flames(const void *left, const void *right) {
    const struct flame *a = *(struct flame *const *)left, *b = *(struct flame *const *)right;
    return a->device_ns != b->device_ns ? COMPARE(b->device_ns, a->device_ns)
                                        : COMPARE(a->stack->depth, b->stack->depth);
}

static void name_write(struct json *json, const char *name) {
    json_span(json, NULL, (struct span){name ? name : "", name ? strnlen(name, LONGEST_NAME) : 0});
}

void flames_write(struct json *json, const char *key, const struct lines *lines) {
    VECTOR(struct flame *) flames = {0};
    struct map by_stack = {0};
    for (size_t i = 0; i < lines->all.count; i++) {
        const struct cost *cost = &lines->all.items[i]->cost;
        for (const struct stack *at = lines->all.items[i]->stack; at && cost->device_ns; at = at->outer) {
            struct flame *flame = map_get(&by_stack, (uintptr_t)at);
            if (!flame)
                map_put(&by_stack, (uintptr_t)at, *VECTOR_PUSH(flames) = flame = allocate(sizeof *flame));
            flame->stack = at;
            flame->device_ns += cost->device_ns;
            flame->backward_ns += cost->backward_ns;
        }
    }
    VECTOR_SORT(flames, compare_flames);
    json_open(json, key, '[');
    for (size_t i = 0; i < flames.count && i < MOST_FRAMES; i++) {
        struct flame *flame = flames.items[i];
        const struct flame *caller = map_get(&by_stack, (uintptr_t)flame->stack->outer);
        flame->index = i + 1;
        json_open(json, NULL, '[');
        json_unsigned(json, NULL, caller ? caller->index : 0);
        name_write(json, flame->stack->frame->label);
        name_write(json, flame->stack->frame->function);
        json_bool(json, NULL, flame->stack->frame->is_installed);
        json_unsigned(json, NULL, flame->device_ns);
        json_unsigned(json, NULL, flame->backward_ns);
        json_close(json, ']');
    }
    json_close(json, ']');
    map_free(&by_stack, free);
    free(flames.items);
}
