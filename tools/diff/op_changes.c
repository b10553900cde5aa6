#include "tools/analysis/timing.h"
#include "tools/diff/difference.h"
#include "tools/render/units.h"
#include "tools/views/op_view.h"

/* Host times are noisier than device times. A change must be large both as a share and in itself. */
static const struct threshold {
    const char *field;
    int64_t percent, ns;
} on_device = {"device_time", 20, 5000}, on_host = {"host_time", 100, 200000};

/* The same shape in both runs. Either may be NULL. */
struct pair {
    const struct op *ops[2];
    double lost_ns;
};

/* Of the algorithms that ran a shape, the one that ran it most: the others were trials. */
static struct map main_ops(const struct ops *ops) {
    struct map by_shape = {0};
    for (size_t i = 0; i < ops->all.count; i++) {
        struct op *op = ops->all.items[i];
        const struct op *known = map_get(&by_shape, op->shape_key);
        if (!known || op->calls > known->calls || (op->calls == known->calls && op->first_id > known->first_id))
            map_put(&by_shape, op->shape_key, op);
    }
    return by_shape;
}

static const struct threshold *times_of(const struct pair *pair, int64_t times[2]) {
    bool is_timed = pair->ops[0]->timed_calls && pair->ops[1]->timed_calls;
    for (size_t i = 0; i < 2; i++)
        times[i] = is_timed ? op_device_ns(pair->ops[i]) / (int64_t)pair->ops[i]->timed_calls
                            : distribution_percentile(&pair->ops[i]->host, 50);
    return is_timed ? &on_device : &on_host;
}

static void add_numbers(struct differences *differences, const char *name, const char *field, enum measure measure,
                        const int64_t numbers[2]) {
    *VECTOR_PUSH(differences->all) = (struct difference){.topic = TOPIC_OP,
                                                         .name = string_copy(name),
                                                         .field = field,
                                                         .measure = measure,
                                                         .numbers = {numbers[0], numbers[1]}};
}

static void compare_both(struct differences *differences, const char *name, const struct pair *pair) {
    const struct op *good = pair->ops[0], *bad = pair->ops[1];
    int64_t workspaces[2] = {op_workspace(good), op_workspace(bad)}, times[2];
    const struct threshold *threshold = times_of(pair, times);
    int64_t shorter = times[0] < times[1] ? times[0] : times[1], change = times[0] + times[1] - 2 * shorter;
    differences_compare(differences, TOPIC_OP, name, "function", good->function, bad->function);
    differences_compare(differences, TOPIC_OP, name, "algorithm", good->algorithm, bad->algorithm);
    if (workspaces[0] != workspaces[1])
        add_numbers(differences, name, "workspace", MEASURE_BYTES, workspaces);
    if (shorter >= 0 && change >= threshold->ns && change / threshold->percent >= shorter / 100) {
        add_numbers(differences, name, threshold->field, MEASURE_NANOSECONDS, times);
        differences->all.items[differences->all.count - 1].is_estimate =
            threshold == &on_device && source_of_sum(good->device_source, bad->device_source) == SOURCE_ESTIMATE;
    }
}

static void compare_pair(struct differences *differences, const struct pair *pair) {
    const struct op *op = pair->ops[pair->ops[0] == NULL];
    struct text name = {0};
    text_format(&name, "%s ", op->shape.kind);
    op_shape_add_text(&name, &op->shape);
    if (pair->ops[0] && pair->ops[1]) {
        compare_both(differences, text_string(&name), pair);
    } else {
        char *calls = string_format("%s call%s", unit_count((int64_t)op->calls).text, plural(op->calls));
        differences_compare(differences, TOPIC_OP, text_string(&name), "calls", pair->ops[0] ? calls : NULL,
                            pair->ops[1] ? calls : NULL);
        free(calls);
    }
    text_free(&name);
}

static int compare_losses(const void *left, const void *right) {
    const struct pair *a = left, *b = right;
    if (a->lost_ns != b->lost_ns)
        return COMPARE(b->lost_ns, a->lost_ns);
    return COMPARE(a->ops[a->ops[0] == NULL]->first_id, b->ops[b->ops[0] == NULL]->first_id);
}

void differences_add_ops(struct differences *differences, const struct ops *good, const struct ops *bad) {
    struct map before = main_ops(good), after = main_ops(bad);
    VECTOR(struct pair) pairs = {0};
    for (size_t i = 0; i < after.capacity; i++) {
        const struct op *op = after.entries[i].value;
        if (!op)
            continue;
        struct pair pair = {{map_remove(&before, op->shape_key), op}, 0};
        int64_t times[2] = {0};
        if (pair.ops[0])
            times_of(&pair, times);
        pair.lost_ns = ((double)times[1] - (double)times[0]) * (double)op->calls;
        *VECTOR_PUSH(pairs) = pair;
    }
    for (size_t i = 0; i < before.capacity; i++)
        if (before.entries[i].value)
            *VECTOR_PUSH(pairs) = (struct pair){{before.entries[i].value, NULL}, 0};
    VECTOR_SORT(pairs, compare_losses);
    for (size_t i = 0; i < pairs.count; i++)
        compare_pair(differences, &pairs.items[i]);
    free(pairs.items);
    map_free(&before, NULL);
    map_free(&after, NULL);
}
