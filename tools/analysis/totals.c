#include "tools/analysis/totals.h"

#include "tools/state/remainder.h"
#include "tools/trace/value.h"

enum {
    MAX_STATUSES = 32
};

static struct function_total *total_of(struct totals *totals, uint64_t key, const char *name, uint64_t traits) {
    struct function_total *total = map_get(&totals->by_name, key);
    if (!total) {
        *VECTOR_PUSH(totals->functions) = total = allocate(sizeof *total);
        *total = (struct function_total){.name = string_copy(name), .key = key, .traits = traits};
        map_put(&totals->by_name, key, total);
    }
    return total;
}

static void add_rest(struct tally *tally, const struct function *function, struct remainder rest) {
    struct function_total *total = tally->by_function[function->index];
    total->calls += (uint64_t)rest.calls;
    total->host_ns += (uint64_t)rest.ns;
    total->outermost_ns += (uint64_t)rest.outermost_ns;
    tally->counts.calls += (uint64_t)rest.calls;
    tally->counts.host_ns += (uint64_t)rest.outermost_ns;
    tally->counts.wait_ns += total->traits & TRAIT_WAIT ? (uint64_t)rest.outermost_ns : 0;
}

static void add_status(struct function_total *total, int64_t status, struct span name, uint64_t count, uint64_t id) {
    for (size_t i = 0; i < total->failures.count; i++) {
        struct failure_total *failure = &total->failures.items[i];
        if (failure->status == status) {
            failure->count += count;
            failure->first_id = failure->first_id ? failure->first_id : id;
            return;
        }
    }
    if (total->failures.count < MAX_STATUSES)
        *VECTOR_PUSH(total->failures) = (struct failure_total){
            status, name.text ? string_format("%.*s", (int)name.length, name.text) : NULL, count, id};
}

void tally_init(struct tally *tally, struct totals *totals, const struct process *process) {
    size_t count = process->catalog.functions.count;
    *tally = (struct tally){.by_function = allocate(count * sizeof(struct function_total *))};
    for (size_t i = 0; i < count; i++) {
        const struct function *function = process->catalog.functions.items[i];
        tally->by_function[i] =
            total_of(totals, map_key(function->signature->name), function->name, function->signature->traits);
    }
}

static void add_failures(struct tally *tally, const struct function *function, uint32_t status, uint64_t count,
                         uint64_t id) {
    tally->by_function[function->index]->errors += count;
    tally->counts.errors += count;
    const struct member *known = function_status(function, (int32_t)status);
    if (status)
        add_status(tally->by_function[function->index], (int32_t)status, known ? known->name : (struct span){0}, count,
                   id);
}

void tally_add_failure(struct tally *tally, const struct call *call) {
    add_failures(tally, call->function, (uint32_t)call->result, 1, call->id);
}

void tally_add_remainder(struct tally *tally, const struct process *process) {
    for (size_t i = 0; i < process->kinds.all.count; i++) {
        const struct kind *kind = process->kinds.all.items[i];
        struct remainder rest = remainder_of_kind(process, kind);
        if (kind->row->header.sort == ROW_CALL)
            add_rest(tally, kind->function, rest);
        else if (kind->row->header.sort == ROW_FAILURE && kind->function && rest.calls > 0)
            add_failures(tally, kind->function, kind->row->status, (uint64_t)rest.calls, 0);
    }
    /* The calls that were only counted have no time, and so lie in no window. */
    for (size_t i = 0; i < process->catalog.functions.count; i++) {
        const struct function *function = process->catalog.functions.items[i];
        if (function->counter >= 0)
            add_rest(tally, function, remainder_of_counter(process, function, process->window.is_set));
    }
}

void tally_free(struct tally *tally) {
    free(tally->by_function);
}

void totals_merge(struct totals *totals, const struct totals *more) {
    for (size_t i = 0; i < more->functions.count; i++) {
        const struct function_total *part = more->functions.items[i];
        struct function_total *total = total_of(totals, part->key, part->name, part->traits);
        total->calls += part->calls;
        total->errors += part->errors;
        total->host_ns += part->host_ns;
        total->outermost_ns += part->outermost_ns;
        for (size_t j = 0; j < part->failures.count; j++) {
            const struct failure_total *failure = &part->failures.items[j];
            add_status(total, failure->status, failure->status_name ? span_of(failure->status_name) : (struct span){0},
                       failure->count, failure->first_id);
        }
    }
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
