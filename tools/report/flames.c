#include "tools/report/flames.h"

#include "tools/views/layer_view.h"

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

/* `caller` counts from 1, and is 0 for none. */
static void bar_write(struct json *json, size_t caller, const char *label, const char *name, bool is_installed,
                      uint64_t device_ns, uint64_t backward_ns) {
    json_open(json, NULL, '[');
    json_unsigned(json, NULL, caller);
    name_write(json, label);
    name_write(json, name);
    json_bool(json, NULL, is_installed);
    json_unsigned(json, NULL, device_ns);
    json_unsigned(json, NULL, backward_ns);
    json_close(json, ']');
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
        const struct site *frame = flame->stack->frame;
        bar_write(json, caller ? caller->index : 0, frame->label, frame->function, frame->is_installed,
                  flame->device_ns, flame->backward_ns);
    }
    json_close(json, ']');
    map_free(&by_stack, free);
    free(flames.items);
}

void layer_flames_write(struct json *json, const char *key, const struct layer_costs *layers) {
    struct layer_rows rows = layer_rows_of(layers, true);
    size_t *places = allocate((rows.all.count + 1) * sizeof *places), count = 0;
    json_open(json, key, '[');
    for (size_t i = 0; i < rows.all.count && count < MOST_FRAMES; i++) {
        const struct layer_row *row = &rows.all.items[i];
        uint64_t ns = phase_costs_ns(&row->costs);
        if (ns <= phase_costs_ns(&rows.total) / MOST_FRAMES / 4)
            continue;
        const char *last_part = strrchr(row->label, *row->layer->type ? '.' : '/');
        bar_write(json, places[row->parent], last_part ? last_part + 1 : row->label,
                  row->parent ? row->layer->type : NULL, false, ns, row->costs.device_ns[PHASE_BACKWARD]);
        places[i + 1] = ++count;
    }
    for (enum phase phase = 0; count && phase < PHASES; phase++)
        if (layers->outside.device_ns[phase])
            bar_write(json, 0, phase ? phase_name(phase) : "other", phase == PHASE_OPTIMIZER ? NULL : "in no layer",
                      false, layers->outside.device_ns[phase], 0);
    json_close(json, ']');
    free(places);
    layer_rows_free(&rows);
}
