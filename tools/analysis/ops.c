#include "tools/analysis/ops.h"

#include "tools/analysis/timing.h"
#include "tools/libraries/cudnn/cudnn.h"
#include "tools/state/work.h"

enum {
    MAX_OPS = 16384,
    MAX_CACHED_PLANS = 1 << 16,
    MAX_HASHES = 1 << 18,
    MAX_SPANS = 1 << 19, /* how many operations back an activity can still find its own */
};

/* The calls of one execution: the operation's own, and those nested in it. */
struct op_span {
    uint64_t first_serial, last_serial;
    struct op *op;
    bool timed;
};

void op_tracker_init(struct op_tracker *tracker, struct ops *ops, const struct objects *objects) {
    const struct catalog *catalog = &objects->process->catalog;
    *tracker = (struct op_tracker){.ops = ops, .objects = objects};
    tracker->spans = (struct history){.item_size = sizeof(struct op_span), .limit = MAX_SPANS};
    tracker->rules = allocate(catalog->functions.count * sizeof *tracker->rules);
    for (size_t i = 0; i < catalog->functions.count; i++)
        tracker->rules[i] = op_rule_for(catalog->functions.items[i]);
}

static uint64_t combine(uint64_t shape_key, uint64_t algorithm_key) {
    return shape_key * 3 + algorithm_key;
}

const struct op *ops_find_candidate(const struct ops *ops, const struct search *search,
                                    const struct candidate *candidate) {
    return map_get(&ops->by_algorithm, combine(search->shape_key, candidate->algorithm_key));
}

const struct op *ops_find_settled(const struct ops *ops, const struct op *op) {
    return op->stands_for ? op_listed(stand_ins_find(&ops->stand_ins, op->key)) : map_get(&ops->by_identity, op->key);
}

static struct op *find_or_add(struct ops *ops, const struct op_draft *draft, const struct call *call,
                              const char *range) {
    uint64_t shape_key = op_shape_key(&draft->shape);
    uint64_t key = combine(shape_key, draft->algorithm_key) * 3 + map_key(call->function->signature->name);
    key = range_group_key(key, range);
    struct op *op = map_get(&ops->by_identity, key);
    if (op || ops->all.count == MAX_OPS)
        return op;
    *VECTOR_PUSH(ops->all) = op = allocate(sizeof *op);
    map_put(&ops->by_identity, key, op);
    map_put(&ops->by_algorithm, combine(shape_key, draft->algorithm_key), op);
    op->key = key;
    op->shape = op_shape_copy(&draft->shape);
    op->shape_key = shape_key;
    op->range = range;
    op->traits = call_traits(call);
    op->function = string_format("%.100s", call->function->name);
    op->algorithm = *draft->algorithm ? string_copy(draft->algorithm) : NULL;
    op->algorithm_key = draft->algorithm_key;
    op->workspace_required = op->workspace_offered = -1;
    return op;
}

static int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static struct op *identify(struct op_tracker *tracker, const struct op_rule *rule, const struct arguments *arguments) {
    uint64_t plan = rule->describe == describe_execution ? execution_identity(tracker->objects, arguments) : 0;
    const char *range = range_tracker_group(tracker->ranges, arguments->call);
    struct op *op = plan ? map_get(&tracker->by_plan, range_group_key(plan, range)) : NULL;
    uint64_t hash = range_group_key(shape_hash(arguments->call->shape), range);
    if (op && (arguments->call->shape <= SHAPE_OF_A_TRIAL || map_get(&tracker->by_hash, hash)))
        return op;
    struct op_draft draft;
    op_draft_init(&draft, rule->kind);
    uint64_t misses = doubts_misses(tracker->objects->doubts);
    rule->describe(&draft, tracker->objects, arguments);
    bool is_whole = misses == doubts_misses(tracker->objects->doubts),
         has_hash = arguments->call->shape > SHAPE_OF_A_TRIAL;
    /* Among dropped calls, another thread may have set a descriptor unseen. */
    bool is_doubtful =
        !is_whole || arguments->call->carried || doubts_surround(tracker->objects->doubts, arguments->call->start_ns);
    if (has_hash && is_doubtful && (op = map_get(&tracker->by_hash, hash)))
        return op;
    if (!(op = find_or_add(tracker->ops, &draft, arguments->call, range)))
        return NULL;
    if (has_hash && is_whole && tracker->by_hash.count < MAX_HASHES)
        map_put(&tracker->by_hash, hash, op);
    if (draft.workspace_required < 0)
        draft.workspace_required = searches_workspace(&tracker->ops->searches, &draft.shape, draft.algorithm_key);
    op->workspace_required = larger(op->workspace_required, draft.workspace_required);
    op->workspace_offered = larger(op->workspace_offered, draft.workspace_offered);
    op->is_fallback |= draft.is_fallback;
    op->search = map_get(&tracker->ops->searches.by_shape, op->shape_key);
    if (has_hash && !is_whole)
        return stand_ins_get(&tracker->ops->stand_ins, op, hash);
    if (tracker->by_plan.count == MAX_CACHED_PLANS)
        map_free(&tracker->by_plan, NULL);
    if (plan)
        map_put(&tracker->by_plan, range_group_key(plan, range), op);
    return op;
}

static void add_span(struct op_tracker *tracker, const struct call *call, struct op *op) {
    struct op_span *span = history_add(&tracker->spans, call->lane, call->serial);
    *span = (struct op_span){call->serial, call->serial, op, false};
}

static struct op_span *find_span(const struct op_tracker *tracker, int64_t lane, uint64_t serial) {
    struct op_span *span = history_find(&tracker->spans, lane, serial);
    return span && serial <= span->last_serial ? span : NULL;
}

const struct op *op_tracker_find(const struct op_tracker *tracker, int64_t lane, uint64_t serial) {
    const struct op_span *span = find_span(tracker, lane, serial);
    return span ? span->op : NULL;
}

/* The outermost call around this one that computes or searches, or NULL. */
static const struct call *enclosing_call(const struct op_tracker *tracker, const struct call *call) {
    const struct call *found = NULL;
    while ((call = call->parent))
        if (tracker->rules[call->function->index].purpose != PURPOSE_NONE)
            found = call;
    return found;
}

static void count_execution(struct op_tracker *tracker, const struct op_rule *rule, const struct call *call) {
    struct arguments arguments;
    arguments_decode(&arguments, call);
    struct op *op = identify(tracker, rule, &arguments);
    if (!op) {
        tracker->ops->untracked_calls++;
        return;
    }
    int device = work_place(tracker->objects, &arguments).device;
    op_note_call(op, call->id);
    op->calls++;
    site_totals_add(&op->sites, call_stack(call), call->site, 1, 0);
    op->errors += call->failed;
    op->captured += call->captured;
    op->devices |= device >= 0 && device < 64 ? (uint64_t)1 << device : 0;
    tracker->ops->calls++;
    if (call_duration(call) >= 0) {
        distribution_add(&op->host, (uint64_t)call_duration(call));
        tracker->ops->host_ns += (uint64_t)call_duration(call);
    }
    if (op->search && !call->failed) {
        op->search->was_used = true;
        op->search->used_key = op->algorithm_key;
    }
    add_span(tracker, call, op);
}

void op_tracker_begin_call(struct op_tracker *tracker, const struct call *call) {
    const struct op_rule *rule = &tracker->rules[call->function->index];
    const struct call *outer = enclosing_call(tracker, call);
    struct op_span *span = outer ? find_span(tracker, outer->lane, outer->serial) : NULL;
    if (span)
        span->last_serial = call->serial;
    if (outer || rule->purpose != PURPOSE_EXECUTE || call->is_remnant)
        return;
    /* A call whose end was dropped is among the sums of what was. */
    if (!call->carried && !(call->outcome == CALL_LOST && tracker->objects->process->lanes.dropped_work.count)) {
        count_execution(tracker, rule, call);
    } else if (call->shape > SHAPE_OF_A_TRIAL) {
        struct arguments arguments;
        arguments_decode(&arguments, call);
        struct op *op = identify(tracker, rule, &arguments);
        if (op)
            op_note_call(op, call->id);
    }
}

static bool is_execution(const struct op_tracker *tracker, const struct function *function, uint64_t hash) {
    return function && hash != SHAPE_OF_A_TRIAL && tracker->rules[function->index].purpose == PURPOSE_EXECUTE;
}

struct op *op_tracker_find_by_hash(struct op_tracker *tracker, const struct function *function, uint64_t hash) {
    if (!is_execution(tracker, function, hash))
        return NULL;
    uint64_t key = range_group_key(shape_hash(hash), NULL);
    struct op *op = map_get(&tracker->by_hash, key);
    if (op)
        return op;
    struct op_draft draft;
    op_draft_init(&draft, tracker->rules[function->index].kind);
    op = find_or_add(tracker->ops, &draft, &(struct call){.function = function}, NULL);
    return hash && !tracker->has_finished ? stand_ins_get(&tracker->ops->stand_ins, op, key) : op;
}

void op_add_time(struct ops *ops, struct op *op, const struct stack *stack, uint32_t site, uint64_t device_ns,
                 enum activity_source source) {
    ops->device_ns += device_ns;
    op->device_ns += device_ns;
    op->device_source = source_of_sum(op->device_source, source);
    site_totals_add(&op->sites, stack, site, 0, device_ns);
}

void op_tracker_end_call(struct op_tracker *tracker, const struct call *call) {
    const struct op_rule *rule = &tracker->rules[call->function->index];
    if (rule->purpose > PURPOSE_EXECUTE && !enclosing_call(tracker, call))
        searches_add_call(&tracker->ops->searches, rule, tracker->objects, call);
}

static void add_timed(struct op_tracker *tracker, struct op *op, const struct activity *activity, bool is_new_call) {
    if (!op)
        return;
    op_add_time(tracker->ops, op, sites_stack(&tracker->objects->process->catalog, activity->site), activity->site,
                (uint64_t)activity->duration_ns, activity->source);
    op->timed_calls += is_new_call;
}

void op_tracker_add_activity(struct op_tracker *tracker, const struct activity *activity) {
    struct op_span *span = find_span(tracker, activity->lane, activity->serial);
    if (span) {
        add_timed(tracker, span->op, activity, !span->timed);
        span->timed = true;
    } else if (tracker->objects->process->lanes.dropped_work.count &&
               is_execution(tracker, activity->function, activity->shape)) {
        add_timed(tracker, op_tracker_find_by_hash(tracker, activity->function, activity->shape), activity,
                  activity->serial != tracker->last_serial_without_call);
        tracker->last_serial_without_call = activity->serial;
    }
}

void op_tracker_finish(struct op_tracker *tracker) {
    stand_ins_settle(&tracker->ops->stand_ins, &tracker->by_hash);
    tracker->has_finished = true;
}

void op_tracker_free(struct op_tracker *tracker) {
    free(tracker->rules);
    map_free(&tracker->by_plan, NULL);
    map_free(&tracker->by_hash, NULL);
    history_free(&tracker->spans);
}

static int compare_ops(const void *left, const void *right) {
    const struct op *a = *(struct op *const *)left, *b = *(struct op *const *)right;
    int order = COMPARE(op_device_ns(b), op_device_ns(a));
    order = order ? order : COMPARE(op_host_ns(b), op_host_ns(a));
    return order ? order : COMPARE(a->first_id, b->first_id);
}

/* A call that only shows what a shape is can leave an operation that nothing ran. */
void ops_sort(struct ops *ops) {
    size_t kept = 0;
    for (size_t i = 0; i < ops->all.count; i++) {
        site_totals_sort(&ops->all.items[i]->sites);
        if (ops->all.items[i]->calls || ops->all.items[i]->timed_calls)
            ops->all.items[kept++] = ops->all.items[i];
    }
    ops->all.count = kept;
    VECTOR_SORT(ops->all, compare_ops);
}

static void op_free(void *value) {
    struct op *op = value;
    distribution_free(&op->host);
    free(op->shape.fields);
    free(op->sites.items);
    free(op->function);
    free(op->algorithm);
    free(op);
}

void ops_free(struct ops *ops) {
    map_free(&ops->by_identity, op_free);
    map_free(&ops->by_algorithm, NULL);
    stand_ins_free(&ops->stand_ins);
    searches_free(&ops->searches);
    free(ops->all.items);
    *ops = (struct ops){0};
}
