#include "tools/analysis/op_rows.h"

#include "tools/analysis/timing.h"

enum {
    ROOM_FOR_COSTLY = MAX_OPS + 6 * COSTLY_OPS,
    MAX_MERGED = 4096, /* beyond these, one for each function */
};

struct op_function {
    const char *name;
    uint64_t key, traits;
};

static uint64_t combine(uint64_t shape_key, uint64_t algorithm_key) {
    return shape_key * 3 + algorithm_key;
}

const struct op *ops_find_candidate(const struct ops *ops, const struct search *search,
                                    const struct candidate *candidate) {
    return map_get(&ops->by_algorithm, combine(search->shape_key, candidate->algorithm_key));
}

static struct op_function function_of(const struct function *function) {
    return (struct op_function){function->name, map_key(function->signature->name), function->traits};
}

uint64_t op_identity(const struct op_draft *draft, const struct function *function) {
    return combine(op_shape_key(&draft->shape), draft->algorithm_key) * 3 + function_of(function).key;
}

static struct op *add(struct ops *ops, uint64_t key, const struct op_draft *draft, struct op_function function,
                      const char *range) {
    struct op *op = *VECTOR_PUSH(ops->all) = allocate(sizeof *op);
    map_put(&ops->by_identity, key, op);
    op->key = key;
    op->shape = op_shape_copy(&draft->shape);
    op->shape_key = op_shape_key(&draft->shape);
    op->range = range;
    op->traits = function.traits;
    op->function = string_format("%.100s", function.name);
    op->function_key = function.key;
    op->algorithm = *draft->algorithm ? string_copy(draft->algorithm) : NULL;
    op->algorithm_key = draft->algorithm_key;
    op->workspace_required = op->workspace_offered = -1;
    return op;
}

static struct op *find_own(struct ops *ops, uint64_t key, const struct op_draft *draft, struct op_function function,
                           const char *range, bool is_costly) {
    struct op *op = map_get(&ops->by_identity, key);
    if (op || ops->all.count - ops->merged_rows >= (is_costly ? ROOM_FOR_COSTLY : MAX_OPS))
        return op;
    op = add(ops, key, draft, function, range);
    map_put(&ops->by_algorithm, combine(op->shape_key, op->algorithm_key), op);
    return op;
}

struct op *ops_get(struct ops *ops, const struct op_draft *draft, const struct function *function, const char *range,
                   bool is_costly) {
    return find_own(ops, range_group_key(op_identity(draft, function), range), draft, function_of(function), range,
                    is_costly);
}

static uint64_t merged_key(const struct op_shape *shape, struct op_function function, const struct site *site) {
    struct op_field fields[MAX_OP_FIELDS];
    struct op_shape sizeless = *shape;
    sizeless.fields = memcpy(fields, shape->fields, shape->field_count * sizeof *fields);
    for (size_t i = 0; i < shape->field_count; i++) {
        memset(op_field_sizes(&fields[i]), 0, op_field_size_count(&fields[i]) * sizeof(int64_t));
        fields[i].is_usual = false;
    }
    return ~(op_shape_key(&sizeless) * 3 + function.key) * 3 + (site ? map_key(span_of(site->label)) : 0);
}

static struct op *find_merged(struct ops *ops, const struct op_draft *draft, struct op_function function, uint64_t key,
                              const char *range) {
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

static struct op *take_in(struct ops *ops, uint64_t key, const struct op_draft *draft, struct op_function function,
                          const char *range) {
    if (ops->merged_rows >= MAX_MERGED && !map_get(&ops->by_identity, key)) {
        struct op_draft blank;
        op_draft_init(&blank, draft->shape.kind);
        return find_merged(ops, &blank, function, merged_key(&blank.shape, function, NULL), NULL);
    }
    struct op *op = find_merged(ops, draft, function, key, range);
    for (size_t i = 0; i < op->shape.field_count && i < draft->shape.field_count; i++)
        op_field_widen(&op->shape.fields[i], &op->most[i], &draft->shape.fields[i]);
    if (op->algorithm_key != draft->algorithm_key) {
        free(op->algorithm);
        op->algorithm = string_copy("several");
    }
    return op;
}

struct op *ops_get_merged(struct ops *ops, const struct op_draft *draft, const struct call *call, const char *range) {
    struct op_function function = function_of(call->function);
    return take_in(ops, range_group_key(merged_key(&draft->shape, function, call_site(call)), range), draft, function,
                   range);
}

static int compare_ops(const void *left, const void *right) {
    const struct op *a = *(struct op *const *)left, *b = *(struct op *const *)right;
    int order = COMPARE(op_device_ns(b), op_device_ns(a));
    order = order ? order : COMPARE(op_host_ns(b), op_host_ns(a));
    return order ? order : COMPARE(a->first_id, b->first_id);
}

/* The run's row for an operation of one process. */
static struct op *row_for(struct ops *ops, const struct op *part, bool is_costly) {
    struct op_function function = {part->function, part->function_key, part->traits};
    struct op_draft draft = {.shape = part->shape};
    op_draft_set_algorithm(&draft, span_of(part->algorithm ? part->algorithm : ""));
    draft.algorithm_key = part->algorithm_key;
    if (part->most) {
        take_in(ops, part->key, &draft, function, NULL);
        draft.shape.fields = part->most;
        return take_in(ops, part->key, &draft, function, NULL);
    }
    struct op *op = find_own(ops, part->key, &draft, function, NULL, is_costly);
    ops->is_full |= !op;
    const struct site *site = part->sites.count ? part->sites.items->site : NULL;
    return op ? op : take_in(ops, merged_key(&part->shape, function, site), &draft, function, NULL);
}

void op_add_figures(struct op *op, const struct op *part) {
    op->is_fallback |= part->is_fallback;
    op->workspace_required = larger(op->workspace_required, part->workspace_required);
    op->workspace_offered = larger(op->workspace_offered, part->workspace_offered);
    op->calls += part->calls;
    op->errors += part->errors;
    op->captured += part->captured;
    op->devices |= part->devices;
    op->device_ns += part->device_ns;
    op->timed_calls += part->timed_calls;
    op->device_source = source_of_sum(op->device_source, part->device_source);
    op_note_call(op, part->first_id);
}

void ops_merge(struct ops *ops, struct ops *more, struct map *rows) {
    bool may_fill = ops->all.count + more->all.count > MAX_OPS;
    if (may_fill)
        VECTOR_SORT(more->all, compare_ops);
    searches_merge(&ops->searches, &more->searches);
    for (size_t i = 0; i < more->all.count; i++) {
        const struct op *part = more->all.items[i];
        struct op *op = row_for(ops, part, may_fill && i < COSTLY_OPS);
        op_add_figures(op, part);
        distribution_merge(&op->host, &part->host);
        site_totals_merge(&op->sites, &part->sites);
        op->search = part->search ? map_get(&ops->searches.by_shape, op->shape_key) : op->search;
        map_put(rows, (uintptr_t)part, op);
    }
    ops->calls += more->calls;
    ops->host_ns += more->host_ns;
    ops->device_ns += more->device_ns;
    ops->is_full |= more->is_full;
    if (more->has_cards)
        ops_note_card(ops, more->card);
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
