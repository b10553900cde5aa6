#include "tools/diff/side.h"

#include "tools/diagnose/diagnosis.h"

enum {
    MAX_FAILURES = 512,
    MAX_VARIABLES = 512,
};

const struct first_failure *side_find_failure(const struct side *side, const char *function, const char *status) {
    for (size_t i = 0; i < side->failures.count; i++)
        if (strcmp(side->failures.items[i].function, function) == 0 &&
            strcmp(side->failures.items[i].status, status) == 0)
            return &side->failures.items[i];
    return NULL;
}

static void begin_process(void *side, const struct pass *pass) {
    failures_init(&((struct side *)side)->current, &pass->process->catalog);
}

static void take_event(void *context, const struct pass *pass, const struct trace_event *event) {
    struct side *side = context;
    if (event->kind != TRACE_BEGIN || !event->call->failed || event->call->is_uncounted || event->call->parent)
        return;
    failures_add_call(&side->current, pass->model, event->call);
    const struct failure *failure = failures_of_call(&side->current, event->call);
    if (failure && failure->count == 1 && side->failures.count < MAX_FAILURES &&
        !side_find_failure(side, failure->function->name, failure->status_name))
        *VECTOR_PUSH(side->failures) = (struct first_failure){
            string_copy(failure->function->name), string_copy(failure->status_name),
            string_format("call %llu: %s", (unsigned long long)failure->call.id, failure->call.text),
            (failure->symptoms & (SYMPTOM_DECLINED | SYMPTOM_HARMLESS)) != 0};
}

static void forget_environment(struct side *side) {
    while (side->environment.count)
        free(side->environment.items[--side->environment.count]);
}

static void end_process(void *context, const struct pass *pass) {
    struct side *side = context;
    size_t index = pass->analysis->processes.count - 1, position = 0;
    failures_free(&side->current);
    if (index && pass->result->counts.calls <= side_main(side)->counts.calls)
        return;
    side->main = index;
    const struct note *note = catalog_next(&pass->process->catalog, NOTE(initialisation), &position);
    note = note ? note : pass->process->identity;
    forget_environment(side);
    for (const char *entry = NULL;
         side->environment.count < MAX_VARIABLES && (entry = note_next(note, FIELD(variables, env), entry));)
        *VECTOR_PUSH(side->environment) = string_copy(entry);
}

void side_read(struct side *side, const struct run *run) {
    struct diagnosis *diagnosis = diagnosis_new();
    struct observer observers[] = {diagnosis_observer(diagnosis), {side, begin_process, take_event, end_process, 0}};
    *side = (struct side){0};
    analysis_read(&side->analysis, run, ANALYSE_ALL, observers, COUNT_OF(observers));
    side->findings = diagnosis_finish(diagnosis, &side->analysis);
}

void side_free(struct side *side) {
    for (size_t i = 0; i < side->failures.count; i++) {
        free(side->failures.items[i].function);
        free(side->failures.items[i].status);
        free(side->failures.items[i].call);
    }
    forget_environment(side);
    free(side->environment.items);
    free(side->failures.items);
    findings_free(&side->findings);
    analysis_free(&side->analysis);
}
