#include "tools/analysis/op_folding.h"

enum {
    FEWEST_SHAPES = 4,
    MOST_SIZES = 24,
    MOST_KEYS = 2 * MOST_SIZES + 1,
};

/* Operations that may be one layer. */
struct layer {
    size_t candidates;
    VECTOR(const struct op *) members;
};

static uint64_t mix(uint64_t key, uint64_t more) {
    key = (key ^ more) * 0x9e3779b97f4a7c15;
    return key ^ key >> 29;
}

/* Gives a key for each way in which the operation could vary: in one size, or in all that are equal to it. */
static size_t keys_of(const struct op *op, uint64_t *keys) {
    const struct site_total *site = op->sites.items;
    uint64_t fixed = mix(map_key(span_of(op->shape.kind)), site ? (uintptr_t)site->site + site->is_backward : 0);
    int64_t sizes[MOST_SIZES];
    size_t count = 0, key_count = 0;
    fixed = mix(fixed, (uintptr_t)op->range);
    for (size_t i = 0; i < op->shape.field_count; i++) {
        const struct op_field *field = &op->shape.fields[i];
        bool is_data = !op_shape_field(&op->shape, "w") || !strcmp(field->name, "x") || !strcmp(field->name, "y");
        fixed = mix(fixed, map_key(span_of(field->name)) + op_field_size_count(field) * 2 + field->kind);
        fixed = mix(fixed, field->kind == FIELD_WORD ? map_key(span_of(field->word)) : 0);
        for (size_t j = 0; j < op_field_size_count(field); j++) {
            if (is_data && count < MOST_SIZES)
                sizes[count++] = op_field_sizes(field)[j];
            else
                fixed = mix(fixed, (uint64_t)op_field_sizes(field)[j]);
        }
    }
    if (op_shape_field(&op->shape, "w")) {
        *keys = fixed;
        return 1;
    }
    for (size_t varied = 0; varied < count; varied++) {
        uint64_t alone = fixed, together = fixed;
        bool is_first = true;
        for (size_t i = 0; i < count; i++) {
            alone = mix(alone, i == varied ? INT64_MAX : (uint64_t)sizes[i]);
            together = mix(together, sizes[i] == sizes[varied] ? INT64_MAX : (uint64_t)sizes[i]);
            is_first &= i >= varied || sizes[i] != sizes[varied];
        }
        keys[key_count++] = alone;
        if (is_first && together != alone)
            keys[key_count++] = together;
    }
    return key_count;
}

static struct layer *largest_layer(const struct map *layers, const struct op *op) {
    uint64_t keys[MOST_KEYS];
    struct layer *largest = NULL;
    for (size_t i = 0, count = keys_of(op, keys); i < count; i++) {
        struct layer *layer = map_get(layers, keys[i]);
        largest = !largest || layer->candidates > largest->candidates ? layer : largest;
    }
    return largest;
}

static void widen_field(struct op_field *field, const struct layer *layer, size_t at) {
    struct op_field most = *field;
    for (size_t i = 0; i < layer->members.count; i++)
        op_field_widen(field, &most, &layer->members.items[i]->shape.fields[at]);
    op_field_show_range(field, &most);
}

static void add_member(struct op *sum, const struct op *op) {
    op_add_figures(sum, op);
    distribution_add_sum(&sum->host, op->host.count, op->host.total, op->host.maximum);
    if (op->algorithm_key != sum->algorithm_key)
        sum->algorithm = (char *)"several";
}

static struct op *fold(const struct layer *layer) {
    const struct op *first = layer->members.items[0];
    struct op *sum = allocate(sizeof *sum);
    size_t fields = first->shape.field_count;
    double flops = 0, weight = 0;
    *sum = (struct op){.shape = first->shape,
                       .function = first->function,
                       .range = first->range,
                       .algorithm = first->algorithm,
                       .algorithm_key = first->algorithm_key,
                       .workspace_required = -1,
                       .workspace_offered = -1,
                       .first_id = first->first_id,
                       .sites = first->sites,
                       .is_folded = true};
    for (size_t i = 0; i < layer->members.count; i++) {
        const struct op *op = layer->members.items[i];
        double calls = (double)(first->timed_calls ? op->timed_calls : op->calls);
        add_member(sum, op);
        flops += op->shape.flops * calls;
        weight += calls;
    }
    sum->shape.flops = first->shape.flops >= 0 && weight > 0 ? flops / weight : -1;
    sum->shape.tensor_bytes = -1;
    sum->shape.fields = allocate((fields + 1) * sizeof *sum->shape.fields);
    for (size_t i = 0; i < fields; i++) {
        sum->shape.fields[i] = first->shape.fields[i];
        widen_field(&sum->shape.fields[i], layer, i);
    }
    sum->shape.fields[sum->shape.field_count++] =
        (struct op_field){"variants", FIELD_NUMBER, .number = (int64_t)layer->members.count};
    return sum;
}

/* The algorithms that were tried for one shape are not variants of it. */
static bool has_enough_shapes(const struct layer *layer) {
    struct map shapes = {0};
    for (size_t i = 0; layer && i < layer->members.count && shapes.count < FEWEST_SHAPES; i++)
        map_put(&shapes, layer->members.items[i]->shape_key, &shapes);
    bool is_enough = shapes.count == FEWEST_SHAPES;
    map_free(&shapes, NULL);
    return is_enough;
}

static void layer_free(void *layer) {
    free(((struct layer *)layer)->members.items);
    free(layer);
}

struct ops ops_fold(const struct ops *ops) {
    struct ops folded = *ops;
    struct map layers = {0};
    uint64_t keys[MOST_KEYS];
    memset(&folded.all, 0, sizeof folded.all);
    for (size_t i = 0; i < ops->all.count; i++) {
        for (size_t j = 0, count = keys_of(ops->all.items[i], keys); j < count; j++) {
            struct layer *layer = map_get(&layers, keys[j]);
            if (!layer)
                map_put(&layers, keys[j], layer = allocate(sizeof *layer));
            layer->candidates++;
        }
    }
    for (size_t i = 0; i < ops->all.count; i++) {
        struct layer *layer = largest_layer(&layers, ops->all.items[i]);
        if (layer)
            *VECTOR_PUSH(layer->members) = ops->all.items[i];
    }
    for (size_t i = 0; i < ops->all.count; i++) {
        const struct layer *layer = largest_layer(&layers, ops->all.items[i]);
        if (!has_enough_shapes(layer))
            *VECTOR_PUSH(folded.all) = ops->all.items[i];
        else if (layer->members.items[0] == ops->all.items[i])
            *VECTOR_PUSH(folded.all) = fold(layer);
    }
    map_free(&layers, layer_free);
    ops_sort(&folded);
    return folded;
}

void folded_ops_free(struct ops *folded) {
    for (size_t i = 0; i < folded->all.count; i++) {
        struct op *op = folded->all.items[i];
        if (op->is_folded) {
            distribution_free(&op->host);
            free(op->shape.fields);
            free(op);
        }
    }
    free(folded->all.items);
}
