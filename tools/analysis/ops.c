#include "tools/analysis/ops.h"

#include "tools/analysis/op_rows.h"
#include "tools/analysis/timing.h"
#include "tools/libraries/cudnn/cudnn.h"
#include "tools/state/work.h"
#include "tools/trace/makeup.h"

enum {
    MAX_CACHED_PLANS = 1 << 16,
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
    tracker->by_kind = allocate(objects->process->kinds.all.count * sizeof(struct op *));
    tracker->searches = allocate(objects->process->kinds.all.count * sizeof(struct search *));
    tracker->graphs = allocate(objects->process->kinds.all.count * sizeof *tracker->graphs);
    tracker->rules = allocate(catalog->functions.count * sizeof *tracker->rules);
    for (size_t i = 0; i < catalog->functions.count; i++)
        tracker->rules[i] = op_rule_for(catalog->functions.items[i]);
}

static void describe(const struct op_tracker *tracker, struct op_draft *draft, const struct arguments *arguments) {
    const struct op_rule *rule = &tracker->rules[arguments->call->function->index];
    op_draft_init(draft, rule->kind);
    rule->describe(draft, tracker->objects, arguments);
}

const struct kind *op_tracker_kind_around(const struct op_tracker *tracker, const struct kind *kind) {
    const struct kind *found = NULL;
    for (; kind; kind = kind->parent)
        found = tracker->rules[kind->function->index].purpose != PURPOSE_NONE ? kind : found;
    return found && tracker->rules[found->function->index].purpose == PURPOSE_EXECUTE ? found : NULL;
}

/* The table knows what each operation will have cost by the end. */
static void choose_costliest(struct op_tracker *tracker) {
    const struct kinds *kinds = &tracker->objects->process->kinds;
    uint64_t *identities = allocate(kinds->all.count * sizeof *identities);
    for (size_t i = 0; i < kinds->all.count; i++) {
        const struct kind *row = kinds->all.items[i];
        bool is_piece = row->row->header.sort == ROW_PIECE;
        const struct kind *kind = op_tracker_kind_around(tracker, is_piece ? row->parent : row->has_call ? row : NULL);
        if (kind == row) {
            struct call call = kind_as_call(kind);
            struct arguments arguments;
            struct op_draft draft;
            arguments_decode(&arguments, &call);
            describe(tracker, &draft, &arguments);
            identities[i] = op_identity(&draft, kind->function);
        }
        if (kind == row || (kind && is_piece))
            costliest_add(&tracker->costliest, identities[kind->index], row);
    }
    free(identities);
    costliest_choose(&tracker->costliest, COSTLY_OPS);
}

static struct op *find_row(struct op_tracker *tracker, const struct op_draft *draft, const struct call *call,
                           const char *range) {
    struct op *op = ops_get(tracker->ops, draft, call->function, range, false);
    if (op)
        return op;
    if (!tracker->costliest.has_chosen)
        choose_costliest(tracker);
    op = ops_get(tracker->ops, draft, call->function, range,
                 costliest_has(&tracker->costliest, op_identity(draft, call->function)));
    tracker->ops->is_full |= !op;
    return op ? op : ops_get_merged(tracker->ops, draft, call, range);
}

static struct op *identify(struct op_tracker *tracker, const struct call *call, const char *range) {
    struct arguments arguments;
    struct op_draft draft;
    arguments_decode(&arguments, call);
    bool has_plan = tracker->rules[call->function->index].describe == describe_execution;
    uint64_t plan = has_plan ? execution_identity(tracker->objects, &arguments) : 0;
    struct op *op = plan ? map_get(&tracker->by_plan, range_group_key(plan, range)) : NULL;
    if (op)
        return op;
    describe(tracker, &draft, &arguments);
    op = find_row(tracker, &draft, call, range);
    if (draft.workspace_required < 0)
        draft.workspace_required = searches_workspace(&tracker->ops->searches, &draft.shape, draft.algorithm_key);
    op->workspace_required = larger(op->workspace_required, draft.workspace_required);
    op->workspace_offered = larger(op->workspace_offered, draft.workspace_offered);
    op->is_fallback |= draft.is_fallback;
    op->search = map_get(&tracker->ops->searches.by_shape, op->shape_key);
    if (tracker->by_plan.count == MAX_CACHED_PLANS)
        map_free(&tracker->by_plan, NULL);
    if (plan)
        map_put(&tracker->by_plan, range_group_key(plan, range), op);
    return op;
}

/* It is described twice: with the least of each size, and with the most. */
static struct op *identify_coarse(struct op_tracker *tracker, const struct kind *kind, const char *range) {
    struct call call = kind_as_call(kind);
    struct op *op = NULL;
    for (int wants_most = 0; wants_most < 2; wants_most++) {
        struct arguments arguments;
        struct op_draft draft;
        arguments_decode(&arguments, &call);
        arguments_take_range(&arguments, wants_most);
        describe(tracker, &draft, &arguments);
        op = ops_get_merged(tracker->ops, &draft, &call, range);
    }
    return op;
}

/* A call on the full path is read for itself, since it may say more than its kind. */
static struct op *op_of_call(struct op_tracker *tracker, const struct call *call, const char *range) {
    const struct kind *kind = call->kind;
    if (!kind)
        return identify(tracker, call, range);
    uint64_t key = range_group_key(kind->index, range);
    struct op *op = range ? map_get(&tracker->by_kind_and_range, key) : tracker->by_kind[kind->index];
    bool is_coarse = kind_is(kind, KIND_COARSE);
    struct call stated;
    if (kind_is(kind, KIND_GUESSED)) {
        stated = kind_as_call(kind);
        call = &stated;
    }
    if (op && (call->is_repeat || call->is_stated || is_coarse))
        return op;
    op = is_coarse ? identify_coarse(tracker, kind, range) : identify(tracker, call, range);
    if (tracker->by_kind_and_range.count == MAX_CACHED_PLANS)
        map_free(&tracker->by_kind_and_range, NULL);
    if (range)
        map_put(&tracker->by_kind_and_range, key, op);
    else
        tracker->by_kind[kind->index] = op;
    return op;
}

struct op *op_tracker_find_by_kind(struct op_tracker *tracker, const struct kind *kind) {
    if (!(kind = op_tracker_kind_around(tracker, kind)))
        return NULL;
    if (tracker->by_kind[kind->index])
        return tracker->by_kind[kind->index];
    struct call call = kind_as_call(kind);
    return op_of_call(tracker, &call, NULL);
}

static void add_span(struct op_tracker *tracker, const struct call *call, struct op *op) {
    struct op_span *span = history_add(&tracker->spans, call->lane);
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

void op_add_calls(struct op_tracker *tracker, struct op *op, const struct call *call, uint64_t count) {
    int device = stream_place(tracker->objects, call).device;
    op_note_call(op, call->id);
    op->calls += count;
    site_totals_add(&op->sites, call_stack(call), call->site, count, 0);
    site_totals_add_layer(&op->sites, call_layer(call));
    op->captured += call->captured ? count : 0;
    op->devices |= device >= 0 && device < 64 ? (uint64_t)1 << device : 0;
    tracker->ops->calls += count;
}

static void count_execution(struct op_tracker *tracker, const struct call *call) {
    struct op *op = op_of_call(tracker, call, range_tracker_group(tracker->ranges, call));
    op_add_calls(tracker, op, call, 1);
    op->errors += call->failed;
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
    const struct call *outer = enclosing_call(tracker, call);
    struct op_span *span = outer ? find_span(tracker, outer->lane, outer->serial) : NULL;
    if (span)
        span->last_serial = call->serial;
    if (!outer && tracker->rules[call->function->index].purpose == PURPOSE_EXECUTE && !call->is_uncounted)
        count_execution(tracker, call);
}

void op_add_time(struct ops *ops, struct op *op, const struct stack *stack, uint32_t site, uint64_t device_ns,
                 enum activity_source source) {
    ops->device_ns += device_ns;
    op->device_ns += device_ns;
    op->device_source = source_of_sum(op->device_source, source);
    site_totals_add(&op->sites, stack, site, 0, device_ns);
}

/* A repeat has no answer, so it adds only itself to the search of its kind. */
void op_tracker_end_call(struct op_tracker *tracker, const struct call *call) {
    const struct op_rule *rule = &tracker->rules[call->function->index];
    struct search **known =
        call->is_stated && call->kind && call_succeeded(call) ? &tracker->searches[call->kind->index] : NULL;
    if (rule->purpose <= PURPOSE_EXECUTE || (known && rule->purpose == PURPOSE_WORKSPACE) ||
        enclosing_call(tracker, call))
        return;
    if (known && *known) {
        search_count_call(*known, call);
        return;
    }
    struct search *search = searches_add_call(&tracker->ops->searches, rule, tracker->objects, call);
    if (known)
        *known = search;
}

static void add_timed(struct op_tracker *tracker, struct op *op, const struct activity *activity, bool is_new_call) {
    if (!op)
        return;
    op_add_time(tracker->ops, op, sites_stack(&tracker->objects->process->catalog, activity->site), activity->site,
                (uint64_t)activity->duration_ns, activity->source);
    op->timed_calls += is_new_call;
}

void op_tracker_add_replays(struct op_tracker *tracker, const struct kind *piece, uint64_t count, uint64_t device_ns,
                            enum activity_source source) {
    if (!piece || !piece->row->captured_call)
        return;
    const struct process *process = tracker->objects->process;
    struct op *op = op_tracker_find_by_kind(tracker, kinds_find_call(&process->kinds, piece->row->captured_call));
    if (!op)
        return;
    op_add_time(tracker->ops, op, sites_stack(&process->catalog, piece->row->site), piece->row->site, device_ns,
                source);
    op->timed_calls += piece->row->opens_call ? count : 0;
}

void op_tracker_add_graphs(struct op_tracker *tracker, const struct activity *sum, uint64_t count) {
    if (!makeup_shares_out(sum->call_kind, sum->kind))
        return;
    tracker->graphs[sum->call_kind->index].launches += count;
    tracker->graphs[sum->call_kind->index].ns += (uint64_t)sum->duration_ns;
}

void op_tracker_share_out(struct op_tracker *tracker) {
    const struct kinds *kinds = &tracker->objects->process->kinds;
    for (size_t i = 0; i < kinds->all.count; i++) {
        const struct makeup *makeup = kinds->all.items[i]->makeup;
        struct whole_graphs graphs = tracker->graphs[i];
        for (size_t j = 0; graphs.launches && j < makeup->parts.count; j++) {
            const struct makeup_part *part = &makeup->parts.items[j];
            if (part->share > 0)
                op_tracker_add_replays(tracker, part->piece, makeup_rounded(part->runs * (double)graphs.launches),
                                       makeup_rounded(part->share * (double)graphs.ns), SOURCE_ESTIMATE);
        }
    }
}

void op_tracker_add_activity(struct op_tracker *tracker, const struct activity *activity) {
    op_tracker_add_graphs(tracker, activity, 1);
    if (activity->piece)
        op_tracker_add_replays(tracker, activity->piece, 1, (uint64_t)activity->duration_ns, activity->source);
    struct op_span *span = find_span(tracker, activity->lane, activity->serial);
    if (span) {
        add_timed(tracker, span->op, activity, !span->timed);
        span->timed = true;
    } else if (activity->call_kind) {
        uint64_t call = activity->serial * MAX_LANES + (uint64_t)activity->lane + 1;
        add_timed(tracker, op_tracker_find_by_kind(tracker, activity->call_kind), activity,
                  call != tracker->last_gone_call);
        tracker->last_gone_call = call;
    }
}

void op_tracker_free(struct op_tracker *tracker) {
    free(tracker->rules);
    free(tracker->graphs);
    free(tracker->by_kind);
    free(tracker->searches);
    map_free(&tracker->by_plan, NULL);
    map_free(&tracker->by_kind_and_range, NULL);
    costliest_free(&tracker->costliest);
    history_free(&tracker->spans);
}
