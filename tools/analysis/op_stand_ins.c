#include "tools/analysis/op_stand_ins.h"

#include "tools/analysis/ops.h"
#include "tools/analysis/timing.h"

enum {
    MAX_STAND_INS = 1 << 15
};

struct stand_in {
    struct op op;
    uint64_t hash;
};

static void look_like(struct op *op, struct op *other) {
    op->stands_for = other;
    op->shape = other->shape;
    op->shape_key = other->shape_key;
    op->function = other->function;
    op->traits = other->traits;
    op->range = other->range;
    op->algorithm = other->algorithm;
    op->algorithm_key = other->algorithm_key;
    op->workspace_required = other->workspace_required;
    op->workspace_offered = other->workspace_offered;
    op->search = other->search;
}

struct op *stand_ins_get(struct stand_ins *stand_ins, struct op *partial, uint64_t hash) {
    uint64_t key = hash * 3 + stand_ins->processes; /* a hash holds in one process */
    struct stand_in *stand_in = map_get(&stand_ins->by_key, key);
    if (!partial || (!stand_in && stand_ins->all.count == MAX_STAND_INS))
        return partial;
    if (!stand_in) {
        map_put(&stand_ins->by_key, key, *VECTOR_PUSH(stand_ins->all) = stand_in = allocate(sizeof *stand_in));
        stand_in->hash = hash;
        stand_in->op.key = key;
    }
    if (!stand_in->op.stands_for || partial->shape.field_count > stand_in->op.shape.field_count)
        look_like(&stand_in->op, partial);
    return &stand_in->op;
}

const struct op *stand_ins_find(const struct stand_ins *stand_ins, uint64_t key) {
    const struct stand_in *stand_in = map_get(&stand_ins->by_key, key);
    return stand_in ? &stand_in->op : NULL;
}

static void add_totals(struct op *op, const struct op *more) {
    op_note_call(op, more->first_id);
    op->calls += more->calls;
    op->errors += more->errors;
    op->captured += more->captured;
    op->devices |= more->devices;
    op->device_ns += more->device_ns;
    op->timed_calls += more->timed_calls;
    op->device_source = source_of_sum(op->device_source, more->device_source);
    distribution_merge(&op->host, &more->host);
    site_totals_merge(&op->sites, &more->sites);
}

void stand_ins_settle(struct stand_ins *stand_ins, struct map *ops_by_hash) {
    for (; stand_ins->settled < stand_ins->all.count; stand_ins->settled++) {
        struct stand_in *each = stand_ins->all.items[stand_ins->settled];
        struct op *known = map_get(ops_by_hash, each->hash);
        if (known)
            each->op.stands_for = known;
        else
            map_put(ops_by_hash, each->hash, each->op.stands_for);
        add_totals(each->op.stands_for, &each->op);
    }
    stand_ins->processes++;
}

void stand_ins_free(struct stand_ins *stand_ins) {
    for (size_t i = 0; i < stand_ins->all.count; i++) {
        distribution_free(&stand_ins->all.items[i]->op.host);
        free(stand_ins->all.items[i]->op.sites.items);
        free(stand_ins->all.items[i]);
    }
    map_free(&stand_ins->by_key, NULL);
    free(stand_ins->all.items);
}
