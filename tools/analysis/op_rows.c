#include "tools/analysis/op_rows.h"

enum {
    ROOM_FOR_COSTLY = MAX_OPS + 6 * COSTLY_OPS,
    MAX_MERGED = 4096, /* beyond these, one for each function */
};

static uint64_t combine(uint64_t shape_key, uint64_t algorithm_key) {
    return shape_key * 3 + algorithm_key;
}

const struct op *ops_find_candidate(const struct ops *ops, const struct search *search,
                                    const struct candidate *candidate) {
    return map_get(&ops->by_algorithm, combine(search->shape_key, candidate->algorithm_key));
}

uint64_t op_identity(const struct op_draft *draft, const struct function *function) {
    return combine(op_shape_key(&draft->shape), draft->algorithm_key) * 3 + map_key(function->signature->name);
}

static struct op *add(struct ops *ops, uint64_t key, const struct op_draft *draft, const struct function *function,
                      const char *range) {
    struct op *op = *VECTOR_PUSH(ops->all) = allocate(sizeof *op);
    map_put(&ops->by_identity, key, op);
    op->shape = op_shape_copy(&draft->shape);
    op->shape_key = op_shape_key(&draft->shape);
    op->range = range;
    op->traits = function->traits;
    op->function = string_format("%.100s", function->name);
    op->algorithm = *draft->algorithm ? string_copy(draft->algorithm) : NULL;
    op->algorithm_key = draft->algorithm_key;
    op->workspace_required = op->workspace_offered = -1;
    return op;
}

struct op *ops_get(struct ops *ops, const struct op_draft *draft, const struct function *function, const char *range,
                   bool is_costly) {
    uint64_t key = range_group_key(op_identity(draft, function), range);
    struct op *op = map_get(&ops->by_identity, key);
    if (op || ops->all.count - ops->merged_rows >= (is_costly ? ROOM_FOR_COSTLY : MAX_OPS))
        return op;
    op = add(ops, key, draft, function, range);
    map_put(&ops->by_algorithm, combine(op->shape_key, op->algorithm_key), op);
    return op;
}

static uint64_t merged_key(const struct op_shape *shape, const struct function *function, const struct site *site) {
    struct op_field fields[MAX_OP_FIELDS];
    struct op_shape sizeless = *shape;
    sizeless.fields = memcpy(fields, shape->fields, shape->field_count * sizeof *fields);
    for (size_t i = 0; i < shape->field_count; i++) {
        memset(op_field_sizes(&fields[i]), 0, op_field_size_count(&fields[i]) * sizeof(int64_t));
        fields[i].is_usual = false;
    }
    return ~(op_shape_key(&sizeless) * 3 + map_key(function->signature->name)) * 3 +
           (site ? map_key(span_of(site->label)) : 0);
}

static struct op *find_merged(struct ops *ops, const struct op_draft *draft, const struct function *function,
                              uint64_t key, const char *range) {
    struct op *op = map_get(&ops->by_identity, key);
    if (op)
        return op;
    op = add(ops, key, draft, function, range);
    op->shape_key = key;
    op->shape.flops = op->shape.tensor_bytes = -1;
    op->most = op_shape_copy(&draft->shape).fields;
    ops->merged_rows++;
    return op;
}

struct op *ops_get_merged(struct ops *ops, const struct op_draft *draft, const struct call *call, const char *range) {
    uint64_t key = range_group_key(merged_key(&draft->shape, call->function, call_site(call)), range);
    if (ops->merged_rows >= MAX_MERGED && !map_get(&ops->by_identity, key)) {
        struct op_draft blank;
        op_draft_init(&blank, draft->shape.kind);
        return find_merged(ops, &blank, call->function, merged_key(&blank.shape, call->function, NULL), NULL);
    }
    struct op *op = find_merged(ops, draft, call->function, key, range);
    for (size_t i = 0; i < op->shape.field_count && i < draft->shape.field_count; i++)
        op_field_widen(&op->shape.fields[i], &op->most[i], &draft->shape.fields[i]);
    if (op->algorithm_key != draft->algorithm_key) {
        free(op->algorithm);
        op->algorithm = string_copy("several");
    }
    return op;
}

static int compare_ops(const void *left, const void *right) {
    const struct op *a = *(struct op *const *)left, *b = *(struct op *const *)right;
    int order = COMPARE(op_device_ns(b), op_device_ns(a));
    order = order ? order : COMPARE(op_host_ns(b), op_host_ns(a));
    return order ? order : COMPARE(a->first_id, b->first_id);
}

/* One that was only looked up, or has handed its calls on, is left out. */
void ops_sort(struct ops *ops) {
    size_t kept = 0;
    for (size_t i = 0; i < ops->all.count; i++) {
        struct op *op = ops->all.items[i];
        site_totals_sort(&op->sites);
        for (size_t j = 0; op->most && j < op->shape.field_count; j++)
            op_field_show_range(&op->shape.fields[j], &op->most[j]);
        if (op->calls || op->timed_calls)
            ops->all.items[kept++] = op;
    }
    ops->all.count = kept;
    VECTOR_SORT(ops->all, compare_ops);
}

static void op_free(void *value) {
    struct op *op = value;
    distribution_free(&op->host);
    free(op->shape.fields);
    free(op->most);
    free(op->sites.items);
    free(op->function);
    free(op->algorithm);
    free(op);
}

void ops_free(struct ops *ops) {
    map_free(&ops->by_identity, op_free);
    map_free(&ops->by_algorithm, NULL);
    searches_free(&ops->searches);
    free(ops->all.items);
    *ops = (struct ops){0};
}
