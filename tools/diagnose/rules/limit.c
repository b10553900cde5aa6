/* limit-exceeded: a failed call broke a documented limit. */
#include "tools/diagnose/limits.h"
#include "tools/diagnose/rule.h"

enum {
    MOST_CHECKED_OF_A_KIND = 1000,
    MOST_KERNELS = 1 << 16,
    ATTRIBUTE_DYNAMIC_SHARED = 8,
    /* With one of these, the arguments were never looked at. */
    OTHER_CAUSES =
        SYMPTOM_STICKY | SYMPTOM_NO_CODE | SYMPTOM_NO_DEVICE | SYMPTOM_NOT_INITIALISED | SYMPTOM_BREAKS_CAPTURE,
};

struct offence {
    struct breach breach;
    struct quoted_call call; /* the application's */
    int64_t kernel;
};

struct state {
    struct map offences;       /* the latest of each failure */
    struct map allowed_shared; /* bytes plus 1, by the kernel's handle */
};

static uint64_t kernel_handle(const struct arguments *arguments) {
    return (uint64_t)argument_integer(arguments, "f|func|hfunc|kernel", 0);
}

static void take_attribute(struct state *state, const struct call *call) {
    struct arguments arguments;
    arguments_decode(&arguments, call);
    int64_t bytes = argument_integer(&arguments, "value|val", -1);
    if (argument_integer(&arguments, "attr|attrib", -1) == ATTRIBUTE_DYNAMIC_SHARED && bytes >= 0 &&
        state->allowed_shared.count < MOST_KERNELS)
        map_put(&state->allowed_shared, kernel_handle(&arguments), (void *)(intptr_t)(bytes + 1));
}

static int64_t allowed_shared(const struct state *state, const struct call *call) {
    for (; call; call = call->parent) {
        struct arguments arguments;
        arguments_decode(&arguments, call);
        if (map_get(&state->allowed_shared, kernel_handle(&arguments)))
            return (intptr_t)map_get(&state->allowed_shared, kernel_handle(&arguments)) - 1;
    }
    return -1;
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    if (!call->failed) {
        if (call_traits(call) & TRAIT_TUNES_KERNEL)
            take_attribute(state, call);
        return;
    }
    const struct call *outer = call_outermost(call);
    const struct failure *failure = failures_of_call(&inquiry->failures, outer);
    struct breach breach = failure && failure->count <= MOST_CHECKED_OF_A_KIND
                               ? limits_check(inquiry->pass->model, call, allowed_shared(state, call))
                               : (struct breach){0};
    if (!breach.limit)
        return;
    struct offence *offence = map_get(&state->offences, (uintptr_t)failure);
    if (!offence)
        map_put(&state->offences, (uintptr_t)failure, offence = allocate(sizeof *offence));
    offence->breach = breach;
    offence->kernel = outer->kernel >= 0 ? outer->kernel : call->kernel;
    quoted_call_set(&offence->call, inquiry->pass->model, outer);
}

static void report_breach(struct inquiry *inquiry, struct finding *finding, struct failure *failure,
                          struct offence *offence) {
    static const char *const relations[] = {[RELATION_MOST] = "and the limit is",
                                            [RELATION_LEAST] = "and must be at least",
                                            [RELATION_MULTIPLE_OF] = "and must be a multiple of"};
    const struct limit *limit = offence->breach.limit;
    const char *kernel = inquiry_kernel_name(inquiry, offence->kernel);
    int64_t number = offence->breach.value;
    const char *value =
        inquiry_hold(inquiry, strstr(limit->what, "address")
                                  ? string_format("0x%llx", (unsigned long long)number)
                                  : string_format("%s%s", number < 0 ? "-" : "", unit_count(llabs(number)).text));
    finding_title(finding, "%s%s%s failed: %s is %s, %s %s.", failure->function->name, kernel ? " of " : "",
                  kernel ? kernel : "", limit->what, value, relations[limit->relation],
                  unit_count(offence->breach.bound).text);
    if (offence->call.id != failure->call.id)
        finding_quote(finding, &offence->call);
    else
        finding_cite(finding, failure);
    finding_advice(finding, "%.*s", (int)advice_length_for(inquiry->process, limit->fix), limit->fix);
}

static const struct suspect *misaligned_argument(const struct failure *failure) {
    for (size_t i = 0; i < failure->suspects.count; i++)
        if (failure->suspects.items[i].kind == SUSPECT_MISALIGNED)
            return &failure->suspects.items[i];
    return NULL;
}

static void report_misaligned(const struct inquiry *inquiry, struct finding *finding, struct failure *failure,
                              const struct suspect *suspect) {
    finding_title(finding, "%s failed: its %s %s.", failure->function->name, suspect->name, suspect->reason);
    finding_cite(finding, failure);
    finding_advice(finding, "Round the offset up, or copy the data to a buffer of its own.");
    inquiry_advise(inquiry, finding, ADVICE_ALIGN);
}

static void offence_free(void *offence) {
    quoted_call_free(&((struct offence *)offence)->call);
    free(offence);
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    (void)run_state;
    for (size_t i = 0; i < inquiry->failures.all.count; i++) {
        struct failure *failure = inquiry->failures.all.items[i];
        struct offence *offence = map_get(&state->offences, (uintptr_t)failure);
        enum severity severity;
        if (!(offence || misaligned_argument(failure)) || failure->symptoms & OTHER_CAUSES ||
            !inquiry_judge_failure(inquiry, failure, &severity))
            continue;
        /* An unchecked launch that never ran is a bug, even if others of its function did. */
        if (severity == SEVERITY_NOTE && failure->function->traits & TRAIT_LAUNCH)
            severity = SEVERITY_WARNING;
        struct finding *finding = inquiry_report(inquiry, FINDING_LIMIT_EXCEEDED, severity);
        if (offence)
            report_breach(inquiry, finding, failure, offence);
        else
            report_misaligned(inquiry, finding, failure, misaligned_argument(failure));
        failure->is_explained = true;
    }
    map_free(&state->offences, offence_free);
    map_free(&state->allowed_shared, NULL);
}

const struct rule limit_rule = {.state_size = sizeof(struct state), .call = take_call, .conclude = conclude};
