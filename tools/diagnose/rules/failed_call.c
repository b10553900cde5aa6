/* call-failed: the failures that no other rule explained. */
#include "tools/diagnose/rule.h"
#include "tools/diagnose/shell.h"

enum {
    MAX_OTHERS = 5
};

/* cudaGetLastError and the like only repeat what another call returned. */
static bool is_echo(const struct inquiry *inquiry, const struct failure *failure) {
    if (!(failure->function->traits & TRAIT_ECHOES))
        return false;
    for (size_t i = 0; inquiry->failures.all.items[i] != failure; i++)
        if (strcmp(inquiry->failures.all.items[i]->status_name, failure->status_name) == 0)
            return true;
    return false;
}

/* Fails for a refusal that a healthy program takes in its stride. */
static bool judge(const struct inquiry *inquiry, const struct failure *failure, enum severity *severity) {
    bool went_on = failure->succeeded_later || inquiry_worked_after(inquiry, failure->last_ns);
    if (failure->is_explained || is_echo(inquiry, failure) || (failure->is_question && went_on))
        return false;
    const struct signature *signature = failure->function->signature;
    bool lost_work = signature->traits & TRAITS_DEVICE_WORK && !failure->succeeded_later;
    /* A failed creation comes before the errors of the calls that then got no handle. */
    bool may_be_cause =
        !inquiry_has_error(inquiry) || (signature->role == ROLE_CREATE && inquiry_has(inquiry, FINDING_INVALID_HANDLE));
    if (inquiry_process_failed(inquiry) && !went_on)
        *severity = may_be_cause ? SEVERITY_ERROR : SEVERITY_WARNING;
    else if (inquiry_process_failed(inquiry))
        *severity = lost_work ? SEVERITY_WARNING : SEVERITY_NOTE;
    else if (failure->is_question || signature->role == ROLE_DESTROY || (went_on && !lost_work))
        *severity = SEVERITY_NOTE;
    else
        *severity = inquiry_did_work(inquiry) ? SEVERITY_WARNING : SEVERITY_ERROR;
    return true;
}

static void report(struct inquiry *inquiry, struct failure *failure, struct finding *finding) {
    int64_t free_bytes = note_number(failure->note, FIELD(failure, free), -1);
    finding_title(finding, "%s failed with %s%s.", failure->function->name, failure->status_name,
                  finding->severity == SEVERITY_NOTE ? ", and the program went on" : "");
    finding_cite(finding, failure);
    for (size_t i = 0; i < failure->suspects.count; i++)
        finding_evidence(finding, "Its %s %s.", failure->suspects.items[i].name, failure->suspects.items[i].reason);
    if (free_bytes >= 0 && failure->symptoms & SYMPTOM_VAGUE)
        finding_evidence(finding, "The context was alive, and the device had %s free.", unit_bytes(free_bytes).text);
    if (failure->meaning->explanation)
        finding_advice(finding, "%s", failure->meaning->explanation);
    finding_advice(finding, "To see who made the call:");
    finding_command(finding, "gputrace crash --call %llu %s", (unsigned long long)failure->call.id,
                    trace_operand(inquiry));
}

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    (void)state, (void)run_state;
    struct failure *worst = NULL;
    enum severity severity, worst_severity = SEVERITY_NOTE;
    VECTOR(struct failure *) open = {0};
    for (size_t i = 0; i < inquiry->failures.all.count; i++) {
        struct failure *failure = inquiry->failures.all.items[i];
        if (!judge(inquiry, failure, &severity))
            continue;
        *VECTOR_PUSH(open) = failure;
        if (!worst || severity > worst_severity ||
            (severity == worst_severity && worst->is_question && !failure->is_question)) {
            worst = failure;
            worst_severity = severity;
        }
    }
    struct finding *finding = worst ? inquiry_report(inquiry, FINDING_CALL_FAILED, worst_severity) : NULL;
    if (finding)
        report(inquiry, worst, finding);
    for (size_t i = 0; i < open.count && i <= MAX_OTHERS; i++)
        if (open.items[i] != worst)
            finding_evidence(finding, "Also failed: %s", open.items[i]->call.text);
    free(open.items);
}

const struct rule failed_call_rule = {.conclude = conclude};
