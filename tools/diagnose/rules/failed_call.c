/* call-failed: the failures that no other rule explained. */
#include "tools/diagnose/fault_meanings.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/shell.h"
#include "tools/diagnose/speed.h"

enum {
    INVALID_VALUE = 1, /* of the runtime and of the driver */
    MAX_OTHERS = 5,
    LONGEST_GIST = 160,
};

/* The latest free that failed, and what was at its address. */
struct state {
    const struct function *function;
    bool is_known;
    const struct stack *maker; /* of the allocation around it, or NULL */
    uint64_t offset;           /* into that, or 0 */
};

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    if (!call->failed || call->depth || call->function->role != ROLE_DESTROY || !(call_traits(call) & TRAIT_MEMORY))
        return;
    struct arguments arguments;
    arguments_decode(&arguments, call);
    struct value subject = argument_value(&arguments, arguments.signature->subject);
    uint64_t address = subject.kind == VALUE_POINTER ? (uint64_t)value_integer(subject, 0) : 0, start = address;
    const struct allocation *around = memory_find(inquiry->pass->memory, address, &start);
    *(struct state *)context = (struct state){
        call->function,
        address && (around ? address != start : memory_is_complete(inquiry->pass->memory, call->start_ns)),
        around ? around->stack : NULL, address - start};
}

static void explain_free(const struct state *state, struct finding *finding) {
    if (state->offset) {
        finding_evidence(finding, "The address lies %s into an allocation that was made%s.",
                         unit_bytes((int64_t)state->offset).text,
                         state->maker ? at_site(state->maker->site).text : " earlier");
        finding_advice(finding, "Free the pointer that the allocation returned, not one that was moved on from it.");
    } else {
        finding_evidence(finding, "No allocation was alive at that address.");
        finding_advice(finding, "It was freed already, is not from CUDA, or was never set. Start each pointer as NULL, "
                                "and set it to NULL again when its allocation is freed.");
    }
}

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

static void report(const struct state *state, struct inquiry *inquiry, struct failure *failure,
                   struct finding *finding) {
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
    if (state->is_known && state->function == failure->function && failure->status == INVALID_VALUE)
        explain_free(state, finding);
    else if (failure->meaning->explanation)
        finding_advice(finding, "%s", failure->meaning->explanation);
    finding_advice(finding, "To see who made the call:");
    finding_command(finding, "gputrace crash --call %llu %s", (unsigned long long)failure->call.id,
                    trace_operand(inquiry));
}

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    (void)run_state;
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
        report(state, inquiry, worst, finding);
    for (size_t i = 0; i < open.count && i <= MAX_OTHERS; i++)
        if (open.items[i] != worst)
            finding_evidence(finding, "Also failed: %s", open.items[i]->call.text);
    free(open.items);
}

const struct rule failed_call_rule = {
    .state_size = sizeof(struct state), .repeats = NO_REPEATS, .call = take_call, .conclude = conclude};
