/* call-failed: the failures that no other rule explained. */
#include "tools/diagnose/fault_meanings.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/shell.h"

enum {
    MAX_OTHERS = 5,
    LONGEST_GIST = 160,
};

/* The first line, without the driver's stamps or a full stop. Empty if it is too long for a title. */
static struct span gist_of(struct span reason) {
    struct span line = span_cut(&reason, '\n');
    while (span_starts(line, "[") && memchr(line.text, ']', line.length))
        span_cut(&line, ']');
    if (span_starts(line, " "))
        span_cut(&line, ' ');
    line.length -= line.length && line.text[line.length - 1] == '.';
    return (struct span){line.text, line.length <= LONGEST_GIST ? line.length : 0};
}

static void report(struct inquiry *inquiry, struct failure *failure, struct finding *finding) {
    int64_t free_bytes = note_number(failure->note, FIELD(failure, free), -1);
    struct span reason = span_of(failure->call.reason ? failure->call.reason : ""), gist = gist_of(reason);
    finding_title(finding, "%s failed with %s%s%s%.*s.", failure->function->name, failure->status_name,
                  finding->severity == SEVERITY_NOTE ? ", and the program went on" : "", gist.length ? ": " : "",
                  (int)gist.length, gist.text);
    finding_cite(finding, failure);
    for (size_t i = 0; i < failure->suspects.count; i++)
        finding_evidence(finding, "Its %s %s.", failure->suspects.items[i].name, failure->suspects.items[i].reason);
    if (free_bytes >= 0 && failure->symptoms & SYMPTOM_VAGUE)
        finding_evidence(finding, "The context was alive, and the device had %s free.", unit_bytes(free_bytes).text);
    finding_add_xids(
        inquiry, finding,
        (struct xid_question){failure->call.device, EVER, failure->call.end_ns, failure->suspects.count > 0});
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
        if (!inquiry_judge_failure(inquiry, failure, &severity))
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
