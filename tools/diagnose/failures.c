#include "tools/diagnose/failures.h"

enum {
    MAX_FAILURES = 256,
    NOTED_BY_THE_SHIM = 3,
};

void failures_init(struct failures *failures, const struct catalog *catalog) {
    *failures = (struct failures){.last_success_ns = allocate(catalog->functions.count * sizeof(int64_t))};
}

static char *status_name(const struct function *function, int32_t status) {
    const struct member *known = function_status(function, status);
    return known ? string_format("%.*s", (int)(known->name.length < 100 ? known->name.length : 100), known->name.text)
                 : string_format("status %d", status);
}

char *call_status_name(const struct call *call) {
    return status_name(call->function, (int32_t)call->result);
}

bool process_may_have_failed(const struct process *process, unsigned symptoms) {
    bool may_have =
        !process->file.header.short_ticks || process->file.header.write_errno || damage_exists(&process->file.damage);
    for (size_t i = 0; i < process->kinds.all.count && !may_have; i++) {
        const struct kind *kind = process->kinds.all.items[i];
        char *name = kind->row->header.sort == ROW_FAILURE && kind->function
                         ? status_name(kind->function, (int32_t)kind->row->status)
                         : NULL;
        may_have = name && status_meaning_by_name(kind->function->signature->family, name)->symptoms & symptoms;
        free(name);
    }
    return may_have;
}

static uint64_t key_of(const struct call *call) {
    return (uint64_t)call->function->index << 32 | (uint32_t)call->result;
}

struct failure *failures_of_call(const struct failures *failures, const struct call *call) {
    return call->failed && !call->parent ? map_get(&failures->by_key, key_of(call)) : NULL;
}

static struct failure *find_or_add(struct failures *failures, const struct call *call) {
    struct failure *failure = failures_of_call(failures, call);
    if (failure || failures->all.count == MAX_FAILURES)
        return failure;
    *VECTOR_PUSH(failures->all) = failure = allocate(sizeof *failure);
    map_put(&failures->by_key, key_of(call), failure);
    failure->function = call->function;
    failure->status = (int32_t)call->result;
    failure->status_name = call_status_name(call);
    failure->meaning = status_meaning_by_name(call->function->signature->family, failure->status_name);
    failure->symptoms = failure->meaning->symptoms;
    failure->first_ns = call->start_ns;
    failure->is_question = failure->symptoms & SYMPTOM_DECLINED || call_traits(call) & TRAIT_QUESTION;
    return failure;
}

static const struct note *note_of(const struct call *call) {
    return catalog_failure(call->function->catalog, call->lane, call->serial);
}

/* A failure inside a call that succeeded is the library's own business. */
static void add_inner(struct failures *failures, const struct model *model, const struct call *call) {
    const struct call *outer = call_outermost(call);
    struct failure *failure = failures_of_call(failures, outer);
    if (!failure || failure->call.id != outer->id)
        return;
    if (note_text(note_of(call), FIELD(failure, architectures)))
        failure->code_note = note_of(call);
    char *name = call_status_name(call);
    const struct status_meaning *meaning = status_meaning_by_name(call->function->signature->family, name);
    unsigned telling = meaning->symptoms & ~(SYMPTOM_DECLINED | SYMPTOM_HARMLESS | SYMPTOM_VAGUE);
    free(name);
    if (!(telling & ~failure->meaning->symptoms))
        return;
    failure->symptoms |= telling;
    failure->inner_meaning = meaning;
    quoted_call_set(&failure->inner, model, call);
}

void failures_add_failed_call(struct failures *failures, const struct model *model, const struct call *call) {
    if (call->parent) {
        add_inner(failures, model, call);
        return;
    }
    struct failure *failure = find_or_add(failures, call);
    if (!failure)
        return;
    failure->last_ns = call->start_ns;
    /* Libraries decline many tries before the one that ends the program, but a dead context only repeats itself. */
    if (++failure->count <= NOTED_BY_THE_SHIM || call_traits(call) & TRAIT_MEMORY ||
        (call_reason(call) && !(failure->symptoms & SYMPTOM_STICKY))) {
        failure->note = note_of(call) || call_traits(call) & TRAIT_MEMORY ? note_of(call) : failure->note;
        if (note_text(failure->note, FIELD(failure, architectures)))
            failure->code_note = failure->note;
        quoted_call_set(&failure->call, model, call);
        quoted_call_free(&failure->inner);
        suspects_free(&failure->suspects);
        suspects_find(&failure->suspects, &model->objects, call);
        failures->latest = failure;
    }
}

void failures_finish(struct failures *failures) {
    for (size_t i = 0; i < failures->all.count; i++) {
        struct failure *failure = failures->all.items[i];
        failure->succeeded_later = failures->last_success_ns[failure->function->index] > failure->last_ns;
        failure->is_explained = failure->meaning->symptoms & SYMPTOM_HARMLESS;
    }
}

struct failure *failures_find(const struct failures *failures, unsigned symptoms) {
    for (size_t i = 0; i < failures->all.count; i++)
        if (failures->all.items[i]->symptoms & symptoms && !failures->all.items[i]->is_explained)
            return failures->all.items[i];
    return NULL;
}

void failures_explain(struct failures *failures, unsigned symptoms, int64_t since_ns) {
    for (size_t i = 0; i < failures->all.count; i++)
        if (failures->all.items[i]->symptoms & symptoms && failures->all.items[i]->last_ns >= since_ns)
            failures->all.items[i]->is_explained = true;
}

static void failure_free(void *value) {
    struct failure *failure = value;
    quoted_call_free(&failure->call);
    quoted_call_free(&failure->inner);
    suspects_free(&failure->suspects);
    free(failure->status_name);
    free(failure);
}

void failures_free(struct failures *failures) {
    map_free(&failures->by_key, failure_free);
    free(failures->all.items);
    free(failures->last_success_ns);
}
