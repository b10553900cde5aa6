#include "tools/analysis/step_window.h"
#include "tools/diff/difference.h"
#include "tools/views/line_view.h"

enum {
    MOST_CAUSES = 5,
    LEAST_PERCENT = 10, /* of the step, for its time to count as changed, and of that change, for a cause */
    LEAST_NS = 100000,
};

/* What one line, or one kind of operation, costs a step on each side. */
struct share {
    char *name;
    const char *field;
    double ns[2];
    const struct op *largest[2]; /* of a kind */
};

struct shares {
    VECTOR(struct share *) all;
    struct map by_key;
};

static struct share *share_of(struct shares *shares, const char *name, const char *field) {
    uint64_t key = map_key(span_of(name)) * 3 + map_key(span_of(field));
    struct share *share = map_get(&shares->by_key, key);
    if (!share) {
        map_put(&shares->by_key, key, *VECTOR_PUSH(shares->all) = share = allocate(sizeof *share));
        *share = (struct share){.name = string_copy(name), .field = field};
    }
    return share;
}

static void add_side(struct shares *shares, const struct analysis *analysis, size_t side) {
    struct line_rows rows = line_rows_of(&analysis->lines, (struct line_choice){0});
    double steps = 0;
    for (size_t i = 0; i < analysis->processes.count; i++)
        steps += (double)analysis->processes.items[i].steps.count;
    for (size_t i = 0; i < rows.all.count; i++) {
        const struct line_row *row = rows.all.items[i];
        if (!row->site)
            continue;
        share_of(shares, row->site->label, "device_time")->ns[side] += (double)row->cost.device_ns / steps;
        share_of(shares, row->site->label, "host_time")->ns[side] += (double)row->cost.away_ns / steps;
    }
    for (size_t i = 0; i < analysis->ops.all.count; i++) {
        const struct op *op = analysis->ops.all.items[i];
        struct share *share = share_of(shares, op->shape.kind, "device_time");
        share->ns[side] += (double)op->device_ns / steps;
        share->largest[side] = share->largest[side] ? share->largest[side] : op;
    }
    line_rows_free(&rows);
}

static double change_of(const struct share *share) {
    return share->ns[1] > share->ns[0] ? share->ns[1] - share->ns[0] : share->ns[0] - share->ns[1];
}

static int compare_changes(const void *left, const void *right) {
    const struct share *a = *(struct share *const *)left, *b = *(struct share *const *)right;
    return change_of(a) != change_of(b) ? COMPARE(change_of(b), change_of(a)) : strcmp(a->name, b->name);
}

static void add_times(struct differences *differences, enum topic topic, const char *name, const char *field,
                      int64_t good_ns, int64_t bad_ns, const char *mark) {
    *VECTOR_PUSH(differences->all) = (struct difference){.topic = topic,
                                                         .name = string_copy(name),
                                                         .field = field,
                                                         .measure = MEASURE_NANOSECONDS,
                                                         .numbers = {good_ns, bad_ns},
                                                         .is_estimate = *mark};
}

static void compare_types(struct differences *differences, const struct share *share) {
    static const char *const names[] = {"dtype", "compute_type"};
    for (size_t i = 0; share->largest[0] && share->largest[1] && i < COUNT_OF(names); i++) {
        const struct op_field *good = op_shape_field(&share->largest[0]->shape, names[i]),
                              *bad = op_shape_field(&share->largest[1]->shape, names[i]);
        if (good && bad && *good->word && *bad->word)
            differences_compare(differences, TOPIC_CAUSE, share->name, names[i], good->word, bad->word);
    }
}

static void share_free(void *share) {
    free(((struct share *)share)->name);
    free(share);
}

static void add_causes(struct differences *differences, const struct side *good, const struct side *bad,
                       int64_t change_ns, const char *mark) {
    struct shares shares = {0};
    add_side(&shares, &good->analysis, 0);
    add_side(&shares, &bad->analysis, 1);
    VECTOR_SORT(shares.all, compare_changes);
    for (size_t i = 0, shown = 0; i < shares.all.count && shown < MOST_CAUSES; i++) {
        const struct share *share = shares.all.items[i];
        if (100 * (share->ns[1] - share->ns[0]) / (double)change_ns < LEAST_PERCENT)
            continue;
        add_times(differences, TOPIC_CAUSE, share->name, share->field, time_clamp((__int128)share->ns[0]),
                  time_clamp((__int128)share->ns[1]), strcmp(share->field, "device_time") == 0 ? mark : "");
        compare_types(differences, share);
        shown++;
    }
    map_free(&shares.by_key, share_free);
    free(shares.all.items);
}

static bool has_changed(int64_t good_ns, int64_t bad_ns) {
    int64_t change = llabs(bad_ns - good_ns);
    return change >= LEAST_NS && change / LEAST_PERCENT >= (good_ns < bad_ns ? good_ns : bad_ns) / 100;
}

/* The warm-up, whose length is an accident, hardly computes longer. */
static int64_t mean_after_warm_up(const struct account *account, enum part part) {
    return part <= PART_COPIES ? account_time(account, part) / (int64_t)account->steps
                               : account_loss(account, part, 0, 0).ns / (int64_t)account->steady_steps;
}

/* By their means, which have the rare stalls that a median step lacks. */
static void add_parts(struct differences *differences, const struct account *good, const struct account *bad) {
    if (!good->steady_steps || !bad->steady_steps || good->kept_ns != good->steady_ns || bad->kept_ns != bad->steady_ns)
        return;
    int64_t step_ns = good->steady_ns / (int64_t)good->steady_steps;
    for (enum part part = 0; part < PART_UNKNOWN; part++) {
        int64_t good_ns = mean_after_warm_up(good, part), bad_ns = mean_after_warm_up(bad, part);
        if (has_changed(step_ns, step_ns + llabs(bad_ns - good_ns)))
            add_times(differences, TOPIC_PART, part_name(part), "time", good_ns, bad_ns,
                      good->is_estimate || bad->is_estimate ? "~" : "");
    }
}

void differences_add_steps(struct differences *differences, const struct side *good, const struct side *bad) {
    const struct process_analysis *before = analysis_stepping_process(&good->analysis),
                                  *after = analysis_stepping_process(&bad->analysis);
    if (!before || !after)
        return;
    const int64_t *was = before->steps.typical.figures, *is = after->steps.typical.figures;
    const char *mark = source_mark(source_of_sum(before->steps.source, after->steps.source));
    differences->step_ns[0] = was[STEP_DURATION];
    differences->step_ns[1] = is[STEP_DURATION];
    if (!has_changed(was[STEP_DURATION], is[STEP_DURATION])) {
        add_parts(differences, &before->account, &after->account);
        return;
    }
    add_times(differences, TOPIC_STEP, "step", "time", was[STEP_DURATION], is[STEP_DURATION], "");
    if (before->steps.source && after->steps.source && has_changed(was[STEP_DEVICE], is[STEP_DEVICE]))
        add_times(differences, TOPIC_STEP, "step", "device_time", was[STEP_DEVICE], is[STEP_DEVICE], mark);
    if (has_changed(was[STEP_HOST], is[STEP_HOST]))
        add_times(differences, TOPIC_STEP, "step", "host_time", was[STEP_HOST], is[STEP_HOST], "");
    add_parts(differences, &before->account, &after->account);
    add_causes(differences, good, bad, is[STEP_DURATION] - was[STEP_DURATION], mark);
}
