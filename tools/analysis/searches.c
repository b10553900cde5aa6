#include "tools/analysis/searches.h"

#include "tools/libraries/cublas/cublas.h"
#include "tools/libraries/cudnn/cudnn.h"
#include "tools/libraries/cudnn/cudnn_numbers.h"
#include "tools/libraries/cudnn/plan.h"

enum {
    MAX_SEARCHES = 8192,
    MAX_CANDIDATES = 256, /* of one search */
    MAX_ALL_CANDIDATES = 1 << 17,
    MAX_WORKSPACES = 1 << 17,
};

/* An RNN asks once for all its passes, and a transform for both directions. */
static uint64_t workspace_key(const struct op_shape *shape, uint64_t algorithm_key) {
    struct op_shape general = *shape;
    if (span_starts(span_of(general.kind), "rnn_") || span_starts(span_of(general.kind), "fft_"))
        general.kind[strcspn(general.kind, "_")] = '\0';
    return op_shape_key(&general) * 3 + algorithm_key;
}

static void remember_workspace(struct searches *searches, const struct op_draft *draft) {
    if (draft->workspace_required < 0)
        return;
    if (searches->workspaces.count == MAX_WORKSPACES)
        map_free(&searches->workspaces, free);
    int64_t *bytes = allocate(sizeof *bytes);
    *bytes = draft->workspace_required;
    free(map_put(&searches->workspaces, workspace_key(&draft->shape, draft->algorithm_key), bytes));
}

int64_t searches_workspace(const struct searches *searches, const struct op_shape *shape, uint64_t algorithm_key) {
    const int64_t *bytes =
        searches->workspaces.count ? map_get(&searches->workspaces, workspace_key(shape, algorithm_key)) : NULL;
    return bytes ? *bytes : -1;
}

void search_count_call(struct search *search, const struct call *call) {
    if (!search->function || strcmp(search->function, call->function->name) != 0) {
        free(search->function);
        search->function = string_format("%.100s", call->function->name);
    }
    search->calls += !call->is_uncounted;
    search->host_ns += call->is_uncounted ? 0 : (uint64_t)call_duration(call);
    search->last_start_ns = call->start_ns;
}

/* NULL if there is no room. */
static struct search *search_for(struct searches *searches, const struct op_shape *shape) {
    uint64_t key = op_shape_key(shape);
    struct search *search = map_get(&searches->by_shape, key);
    if (!search) {
        if (searches->all.count == MAX_SEARCHES)
            return NULL;
        *VECTOR_PUSH(searches->all) = search = allocate(sizeof *search);
        search->shape = op_shape_copy(shape);
        search->shape_key = key;
        map_put(&searches->by_shape, key, search);
    }
    return search;
}

static struct search *count_search(struct searches *searches, const struct op_shape *shape, const struct call *call) {
    struct search *search = search_for(searches, shape);
    if (search)
        search_count_call(search, call);
    return search;
}

/* The latest word on an algorithm counts. Its texts are copied. */
static void update_candidate(struct searches *searches, struct search *search, struct candidate latest) {
    struct candidate *candidate = NULL;
    for (size_t i = 0; search && i < search->candidates.count; i++)
        if (search->candidates.items[i].algorithm_key == latest.algorithm_key)
            candidate = &search->candidates.items[i];
    if (!candidate) {
        if (!search || search->candidates.count == MAX_CANDIDATES || searches->candidate_count == MAX_ALL_CANDIDATES)
            return;
        searches->candidate_count++;
        candidate = VECTOR_PUSH(search->candidates);
        *candidate = (struct candidate){latest.algorithm ? string_copy(latest.algorithm) : NULL, latest.algorithm_key,
                                        -1, -1, NULL};
    }
    free(candidate->failure);
    candidate->failure = latest.failure ? string_copy(latest.failure) : NULL;
    candidate->time_ns = latest.time_ns >= 0 ? latest.time_ns : candidate->time_ns;
    candidate->workspace = latest.failure && latest.workspace < 0 ? candidate->workspace : latest.workspace;
}

static void add_candidate(struct searches *searches, struct search *search, struct op_draft *draft, int64_t time_ns,
                          struct value status) {
    char failure[OP_WORD_SIZE];
    struct candidate latest = {*draft->algorithm ? draft->algorithm : NULL, draft->algorithm_key, time_ns,
                               draft->workspace_required, NULL};
    if (value_integer(status, 0)) {
        enum_short_name(failure, sizeof failure, status, 2);
        latest = (struct candidate){latest.algorithm, latest.algorithm_key, -1, -1, failure};
    }
    update_candidate(searches, search, latest);
}

static struct search *add_results(struct searches *searches, struct op_draft *draft, const struct objects *objects,
                                  const struct arguments *arguments) {
    struct search *search = count_search(searches, &draft->shape, arguments->call);
    struct value results = argument_named(arguments, "perfResults|heuristicResultsArray");
    bool is_measured = arguments->signature->traits & TRAIT_BENCHMARKS; /* heuristics only guess, or give -1 */
    if (!value_is_known(results) && *draft->algorithm)
        add_candidate(searches, search, draft, -1, (struct value){0});
    for (size_t i = 0; i < results.count; i++) {
        struct value result = value_element(results, i);
        struct value status = value_field(result, arguments->signature->family == FAMILY_CUDNN ? "status" : "state");
        double milliseconds = value_real(value_field(result, "time"));
        op_draft_set_enum_algorithm(draft, value_field(result, "algo"));
        describe_lt_algorithm(draft, &objects->process->catalog, value_field(result, "algo.data"));
        draft->workspace_required =
            value_integer(value_field(result, "memory"), value_integer(value_field(result, "workspaceSize"), -1));
        bool has_time = is_measured && milliseconds >= 0 && milliseconds < 1e9;
        add_candidate(searches, search, draft, has_time ? (int64_t)(milliseconds * 1e6 + 0.5) : -1, status);
        if (!value_integer(status, 0))
            remember_workspace(searches, draft);
    }
    return search;
}

static void add_plan(struct searches *searches, struct op_draft *draft, const struct objects *objects,
                     const struct arguments *arguments) {
    const struct object *plan = objects_argument(objects, arguments, "descriptor");
    if (value_integer(backend_type(plan), -1) != BACKEND_EXECUTION_PLAN)
        return;
    describe_plan(draft, plan);
    struct search *search = draft->shape.field_count ? count_search(searches, &draft->shape, arguments->call) : NULL;
    if (*draft->algorithm)
        add_candidate(searches, search, draft, -1, call_result(arguments->call));
}

struct search *searches_add_call(struct searches *searches, const struct op_rule *rule, const struct objects *objects,
                                 const struct call *call) {
    if (call->outcome != CALL_RETURNED || (call->failed && rule->purpose != PURPOSE_FINALISE))
        return NULL;
    struct arguments arguments;
    struct op_draft draft;
    arguments_decode(&arguments, call);
    op_draft_init(&draft, rule->kind);
    if (rule->purpose == PURPOSE_FINALISE) {
        add_plan(searches, &draft, objects, &arguments);
        return NULL;
    }
    rule->describe(&draft, objects, &arguments);
    if (rule->purpose == PURPOSE_SEARCH)
        return add_results(searches, &draft, objects, &arguments);
    remember_workspace(searches, &draft);
    return NULL;
}

void searches_merge(struct searches *searches, const struct searches *more) {
    for (size_t i = 0; i < more->all.count; i++) {
        const struct search *part = more->all.items[i];
        struct search *search = search_for(searches, &part->shape);
        if (!search)
            continue;
        free(search->function);
        search->function = string_copy(part->function);
        search->calls += part->calls;
        search->host_ns += part->host_ns;
        search->last_start_ns = part->last_start_ns;
        search->was_used |= part->was_used;
        search->used_key = part->was_used ? part->used_key : search->used_key;
        for (size_t j = 0; j < part->candidates.count; j++)
            update_candidate(searches, search, part->candidates.items[j]);
    }
}

static void search_free(void *value) {
    struct search *search = value;
    for (size_t i = 0; i < search->candidates.count; i++) {
        free(search->candidates.items[i].algorithm);
        free(search->candidates.items[i].failure);
    }
    free(search->candidates.items);
    free(search->shape.fields);
    free(search->function);
    free(search);
}

void searches_free(struct searches *searches) {
    map_free(&searches->by_shape, search_free);
    map_free(&searches->workspaces, free);
    free(searches->all.items);
}
