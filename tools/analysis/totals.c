#include "tools/analysis/totals.h"

#include "tools/analysis/window.h"
#include "tools/trace/value.h"

enum {
    MAX_STATUSES = 32
};

static struct function_total *total_of(struct totals *totals, const struct function *function) {
    uint64_t key = map_key(function->signature->name);
    struct function_total *total = map_get(&totals->by_name, key);
    if (!total) {
        *VECTOR_PUSH(totals->functions) = total = allocate(sizeof *total);
        total->name = string_copy(function->name);
        total->traits = function->signature->traits;
        map_put(&totals->by_name, key, total);
    }
    return total;
}

static void add_dropped(struct tally *tally, const struct process *process, const struct dropped_total *dropped) {
    struct function_total *total = tally->by_function[catalog_function(&process->catalog, dropped->function)->index];
    uint64_t outermost_ns = (uint64_t)process_duration(process, (int64_t)(dropped->outermost_ticks & INT64_MAX));
    total->calls += dropped->calls;
    total->errors += dropped->errors;
    total->host_ns += (uint64_t)process_duration(process, (int64_t)(dropped->ticks & INT64_MAX));
    total->outermost_ns += outermost_ns;
    tally->counts.calls += dropped->calls;
    tally->counts.errors += dropped->errors;
    tally->counts.host_ns += outermost_ns;
    tally->counts.wait_ns += total->traits & TRAIT_WAIT ? outermost_ns : 0;
}

static void add_status(struct tally *tally, const struct function *function, int64_t status, uint64_t count,
                       uint64_t id) {
    struct function_total *total = tally->by_function[function->index];
    for (size_t i = 0; i < total->failures.count; i++) {
        struct failure_total *failure = &total->failures.items[i];
        if (failure->status == status) {
            failure->count += count;
            failure->first_id = failure->first_id ? failure->first_id : id;
            return;
        }
    }
    if (total->failures.count == MAX_STATUSES)
        return;
    const struct member *known = function_status(function, status);
    char *name = known ? string_format("%.*s", (int)known->name.length, known->name.text) : NULL;
    *VECTOR_PUSH(total->failures) = (struct failure_total){status, name, count, id};
}

void tally_init(struct tally *tally, struct totals *totals, const struct process *process) {
    size_t count = process->catalog.functions.count;
    *tally = (struct tally){.by_function = allocate(count * sizeof(struct function_total *))};
    for (size_t i = 0; i < count; i++)
        tally->by_function[i] = total_of(totals, process->catalog.functions.items[i]);
    if (!window_holds_dropped(process))
        return;
    for (size_t i = 0; i < process->lanes.dropped.count; i++)
        add_dropped(tally, process, &process->lanes.dropped.items[i]);
    for (size_t i = 0; i < process->lanes.dropped_work.count; i++) {
        const struct dropped_work *work = &process->lanes.dropped_work.items[i];
        if (work->key.kind == WORK_FAILURES && work->key.function_plus_one)
            add_status(tally, catalog_function(&process->catalog, work->key.function_plus_one - 1),
                       (int32_t)work->key.status, work->sums.count, 0);
    }
    /* The idle queries that were only counted have no time. */
    for (size_t i = 0; !process->window.is_set && i < count; i++) {
        int counter = process->catalog.functions.items[i]->counter;
        tally->by_function[i]->calls += counter < 0 ? 0 : process->lanes.counted[counter];
        tally->counts.calls += counter < 0 ? 0 : process->lanes.counted[counter];
    }
}

void tally_add_failure(struct tally *tally, const struct call *call) {
    tally->by_function[call->function->index]->errors++;
    tally->counts.errors++;
    add_status(tally, call->function, (int32_t)call->result, 1, call->id);
}

void tally_add_remnant(struct tally *tally, const struct call *call) {
    add_status(tally, call->function, (int32_t)call->result, 0, call->id);
}

void tally_free(struct tally *tally) {
    free(tally->by_function);
}

static int compare_totals(const void *left, const void *right) {
    const struct function_total *a = *(struct function_total *const *)left, *b = *(struct function_total *const *)right;
    return a->host_ns != b->host_ns ? COMPARE(b->host_ns, a->host_ns) : strcmp(a->name, b->name);
}

void totals_finish(struct totals *totals) {
    size_t kept = 0;
    for (size_t i = 0; i < totals->functions.count; i++)
        if (totals->functions.items[i]->calls || totals->functions.items[i]->errors)
            totals->functions.items[kept++] = totals->functions.items[i];
    totals->functions.count = kept;
    VECTOR_SORT(totals->functions, compare_totals);
}

static void total_free(void *value) {
    struct function_total *total = value;
    for (size_t i = 0; i < total->failures.count; i++)
        free(total->failures.items[i].status_name);
    free(total->failures.items);
    free(total->name);
    free(total);
}

void totals_free(struct totals *totals) {
    map_free(&totals->by_name, total_free);
    free(totals->functions.items);
    *totals = (struct totals){0};
}
