/* invalid-handle: the call that failed or crashed got a handle that is not alive, or that another thread had changed.
 */
#include "tools/diagnose/rule.h"

static const struct suspect *find_dead_handle(const struct function *function, const struct suspects *suspects) {
    for (size_t i = 0; i < suspects->count; i++) {
        const struct suspect *suspect = &suspects->items[i];
        const struct parameter *parameter = &function->signature->parameters[suspect->parameter];
        bool is_null_handle =
            suspect->kind == SUSPECT_NULL && parameter->type.kind == VALUE_HANDLE && parameter->access == ACCESS_VALUE;
        if (suspect->kind == SUSPECT_NEVER_CREATED || suspect->kind == SUSPECT_CREATION_FAILED ||
            suspect->kind == SUSPECT_DESTROYED || suspect->kind == SUSPECT_WRONG_TYPE || is_null_handle)
            return suspect;
    }
    return suspects_race(suspects);
}

static struct finding *report(struct inquiry *inquiry, const struct function *function, const struct suspect *suspect,
                              enum severity severity, const char *outcome) {
    struct finding *finding = inquiry_report(inquiry, FINDING_INVALID_HANDLE, severity);
    finding_title(finding, "%s %s, and its %s %s.", function->name, outcome, suspect->name, suspect->reason);
    if (suspect->kind == SUSPECT_CHANGED)
        finding_advice(finding, "Give each thread its own handles and descriptors, or hold one lock from setting them "
                                "until the call has returned.");
    else if (suspect->is_race)
        finding_advice(finding, "Give each thread its own, or join the threads that use it before destroying it.");
    else if (suspect->kind == SUSPECT_DESTROYED)
        finding_advice(finding, "Destroy it only after its last use, in every thread, and only once.");
    else if (suspect->kind == SUSPECT_CREATION_FAILED)
        finding_advice(finding, "Check the status of the call that creates it, and stop if that fails.");
    else
        finding_advice(finding,
                       "Look for a variable that is used before it is set, or for arguments in the wrong order.");
    return finding;
}

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    (void)state, (void)run_state;
    const struct suspect *suspect;
    if (inquiry_own_crash(inquiry) && (suspect = find_dead_handle(inquiry->fatal_function, &inquiry->fatal_suspects))) {
        finding_quote(report(inquiry, inquiry->fatal_function, suspect, SEVERITY_ERROR, "crashed"),
                      &inquiry->fatal_call);
        inquiry->crash_is_explained = true;
    }
    for (size_t i = 0; i < inquiry->failures.all.count; i++) {
        struct failure *failure = inquiry->failures.all.items[i];
        if (!(suspect = find_dead_handle(failure->function, &failure->suspects)) ||
            failure->meaning->symptoms & SYMPTOM_HARMLESS ||
            (failure->is_explained && suspect->kind != SUSPECT_CREATION_FAILED))
            continue;
        enum severity severity = inquiry_severity_of_trouble(inquiry, failure->last_ns);
        if (suspect->kind == SUSPECT_CHANGED && !inquiry_judge_failure(inquiry, failure, &severity))
            continue;
        /* NULL may be a deliberate test. Any other dead handle is a bug, whatever came of it this time. */
        if (suspect->kind != SUSPECT_NULL && severity == SEVERITY_NOTE)
            severity = SEVERITY_WARNING;
        finding_cite(report(inquiry, failure->function, suspect, severity, "failed"), failure);
    }
}

const struct rule invalid_handle_rule = {.conclude = conclude};
