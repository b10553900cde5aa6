/* device-fault: a kernel has killed its context, and every later error follows from that. */
#include "tools/diagnose/culprits.h"
#include "tools/diagnose/fault_meanings.h"
#include "tools/diagnose/rule.h"

enum {
    MAX_LISTED = 6,
};

/* It stops changing at the first sign of the fault. */
struct state {
    struct pending pending;
    int64_t clean_ns;
    int64_t dead_ns; /* when the shim first found the context dead */
    const struct note *dead_note;
    const struct note *pinned; /* what GPUTRACE_SYNC saw, or NULL */
    struct quoted_call pinned_call;
    struct interval report; /* the call that first failed of it */
    bool has_stopped;
    bool has_blocked; /* that call is the guilty launch itself */
    bool is_needless; /* there is no fault to explain */
};

static void begin(void *context, struct inquiry *inquiry) {
    struct state *state = context;
    const struct note *note;
    state->pinned = catalog_last(&inquiry->process->catalog, NOTE(device_fault));
    state->clean_ns = EVER;
    state->dead_ns = INT64_MAX;
    state->report = (struct interval){INT64_MAX, INT64_MAX};
    for (size_t at = 0; !state->dead_note && (note = catalog_next(&inquiry->process->catalog, NOTE(failure), &at));) {
        if (status_meaning_of_driver(note_number(note, FIELD(failure, context), 0))->symptoms & SYMPTOM_STICKY) {
            state->dead_note = note;
            state->dead_ns = process_time(inquiry->process, note->ticks);
        }
    }
    state->is_needless =
        !state->pinned && !state->dead_note && !process_may_have_failed(inquiry->process, SYMPTOM_STICKY);
}

static bool has_lead(const void *context) {
    return !((const struct state *)context)->is_needless;
}

static bool is_pinned(const struct state *state, const struct call *call) {
    return state->pinned && note_number(state->pinned, FIELD(device_fault, serial), -1) == (int64_t)call->serial &&
           note_number(state->pinned, FIELD(device_fault, lane), -1) == call->lane;
}

/* The launch then waits for its kernel, and returns that one's fault. */
static bool is_blocking_launch(const struct inquiry *inquiry, const struct call *call) {
    const char *blocking = inquiry_variable(inquiry, "CUDA_LAUNCH_BLOCKING");
    return call_traits(call) & TRAIT_LAUNCH && blocking && strcmp(blocking, "1") == 0;
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    const struct model *model = inquiry->pass->model;
    if (state->is_needless || state->has_stopped || call->start_ns > state->dead_ns)
        return;
    if (is_pinned(state, call)) {
        pending_narrow(&state->pending, &model->objects, call);
        quoted_call_set(&state->pinned_call, model, call_outermost(call));
        state->has_stopped = true;
    } else if (call->failed) {
        const struct failure *failure = failures_of_call(&inquiry->failures, call);
        state->has_stopped = failure && failure->meaning->symptoms & SYMPTOM_STICKY;
        if (state->has_stopped)
            state->report =
                (struct interval){call->start_ns, state->dead_ns < call->end_ns ? state->dead_ns : call->end_ns};
        state->has_blocked = state->has_stopped && is_blocking_launch(inquiry, call);
        if (state->has_blocked)
            pending_narrow(&state->pending, &model->objects, call);
    } else {
        pending_add_call(&state->pending, &model->objects, call);
        if (call_traits(call) & (TRAIT_DRAINS_DEVICE | TRAIT_DRAINS_STREAM) && call_succeeded(call))
            state->clean_ns = call->start_ns;
    }
}

static void take_activity(void *context, struct inquiry *inquiry, const struct activity *activity) {
    struct state *state = context;
    (void)inquiry;
    if (!state->is_needless && !state->pinned_call.text)
        pending_add_activity(&state->pending, activity);
}

static const struct site *site_of(const struct inquiry *inquiry, const struct culprit *culprit) {
    return stack_site(sites_stack(&inquiry->process->catalog, culprit->launches.site));
}

static void list_culprit(struct inquiry *inquiry, struct finding *finding, const struct culprit *culprit) {
    const struct launches *launches = &culprit->launches;
    const char *kernel = inquiry_kernel_name(inquiry, launches->kernel);
    struct text line = {0};
    text_add(&line, kernel ? kernel : "work");
    if (launches->function)
        text_format(&line, " by %s (call %s%s%s)", launches->function->name, unit_id(launches->first_id).text,
                    launches->is_captured ? ", in a graph" : "",
                    launches->count > 1
                        ? inquiry_hold(inquiry, string_format(", %s times", unit_count((int64_t)launches->count).text))
                        : "");
    if (site_of(inquiry, culprit))
        text_format(&line, " at %s", site_of(inquiry, culprit)->label);
    text_add(&line, culprit->was_running         ? "; it had started and not ended"
                    : culprit_has_ended(culprit) ? "; the device reported its end"
                    : culprit->asserts           ? "; it checks its input with an assertion"
                    : culprit->is_new            ? "; it had not run before"
                    : culprit->has_grown         ? "; it had not run with so many threads before"
                    : culprit->was_due           ? "; by its earlier times, it ran at about that moment"
                                                 : "");
    finding_evidence(finding, "  %s", text_string(&line));
    text_free(&line);
}

static void list_culprits(struct inquiry *inquiry, struct finding *finding, const struct culprits *culprits,
                          int status) {
    size_t listed = culprits->confidence == CONFIDENCE_CERTAIN ? 1 : MAX_LISTED;
    if (culprits->count)
        finding_evidence(finding, listed == 1 ? "The kernel:"
                                              : "Launched since the last clean synchronisation, the likeliest first:");
    for (size_t i = 0; i < culprits->count && i < listed; i++) {
        list_culprit(inquiry, finding, &culprits->items[i]);
        bad_pointers_list(inquiry, finding, &culprits->items[i].launches, status);
    }
    if (listed > 1 && culprits->count > listed)
        finding_evidence(finding, "  and %s more", unit_count((int64_t)(culprits->count - listed)).text);
}

static struct failure *first_sign(const struct state *state, const struct inquiry *inquiry) {
    for (size_t i = 0; i < inquiry->failures.all.count; i++) {
        struct failure *failure = inquiry->failures.all.items[i];
        if (!failure->is_explained &&
            (failure->symptoms & SYMPTOM_STICKY ||
             (state->dead_note &&
              status_meaning_of_driver(note_number(failure->note, FIELD(failure, context), 0))->symptoms &
                  SYMPTOM_STICKY)))
            return failure;
    }
    return NULL;
}

static void explain_consequences(const struct state *state, struct inquiry *inquiry, struct finding *finding,
                                 const struct failure *sign) {
    for (size_t i = 0; i < inquiry->failures.all.count; i++) {
        struct failure *failure = inquiry->failures.all.items[i];
        bool came_early =
            failure->last_ns >= state->clean_ns && failure->symptoms & SYMPTOM_VAGUE && !failure->succeeded_later;
        if (failure->is_explained || !(came_early || failure->last_ns >= sign->first_ns))
            continue;
        failure->is_explained = true;
        if (!(failure->meaning->symptoms & SYMPTOM_STICKY))
            finding_evidence(finding, "A consequence: %s returned %s.", failure->function->name, failure->status_name);
    }
}

/* The program itself may never have asked. */
static const struct status_meaning *pinned_meaning(const struct note *pinned) {
    const struct status_meaning *meaning =
        status_meaning_of_driver(note_number(pinned, FIELD(device_fault, status), 0));
    return meaning->symptoms & SYMPTOM_STICKY ? meaning : NULL;
}

static const struct status_meaning *meaning_of(const struct state *state, const struct failure *sign) {
    if (!sign)
        return pinned_meaning(state->pinned);
    if (sign->meaning->symptoms & SYMPTOM_STICKY)
        return sign->meaning;
    return sign->symptoms & SYMPTOM_STICKY
               ? sign->inner_meaning
               : status_meaning_of_driver(note_number(sign->note, FIELD(failure, context), 0));
}

static struct bad_pointer blamed_pointer(const struct culprits *culprits) {
    return culprits->confidence ? culprits->items[0].pointer : (struct bad_pointer){0};
}

static void advise(const struct state *state, struct inquiry *inquiry, struct finding *finding,
                   const struct culprits *culprits, int status) {
    const char *kernel =
        culprits->confidence ? catalog_kernel(&inquiry->process->catalog, culprits->items[0].launches.kernel) : NULL;
    struct bad_pointer pointer = blamed_pointer(culprits);
    bool is_settled = bad_pointer_is_telling(pointer) && pointer.doubt != DOUBT_MISALIGNED;
    bad_pointer_advise(inquiry, finding, pointer);
    if (status == STATUS_ASSERT && assertion_meaning(kernel))
        finding_advice(finding, "%s", assertion_meaning(kernel));
    else if (!is_settled)
        finding_advice(finding, "%s", fault_advice(status));
    if (status == STATUS_MISALIGNED)
        inquiry_advise(inquiry, finding, ADVICE_ALIGN);
    if (culprits->confidence != CONFIDENCE_CERTAIN && !state->pinned) {
        finding_advice(finding,
                       "To pin the fault on one kernel, trace the program again with `gputrace run --sync`, or:");
        finding_command(finding, "export GPUTRACE_SYNC=1");
    }
    if (is_settled || (status == STATUS_ASSERT && culprits->confidence == CONFIDENCE_CERTAIN))
        return;
    finding_advice(
        finding, "For the instruction and the thread, let the driver dump core in a rerun, and open that in cuda-gdb:");
    finding_command(finding, "export CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1 CUDA_COREDUMP_SHOW_PROGRESS=1 "
                             "CUDA_COREDUMP_GENERATION_FLAGS=skip_global_memory CUDA_COREDUMP_FILE=gpu-core.%%h.%%p");
}

/* `sign` is NULL if no call of the program's failed. */
static void report(struct state *state, struct inquiry *inquiry, struct failure *sign) {
    const struct status_meaning *meaning = meaning_of(state, sign);
    int device = (int)note_number(state->pinned, FIELD(device_fault, device), sign ? sign->call.device : -1);
    bool was_awaited = !sign || !(sign->function->traits & (TRAIT_LAUNCH | TRAIT_COMPUTE | TRAIT_ECHOES));
    struct culprits culprits =
        culprits_rank(&state->pending, inquiry, device, meaning->driver_status, was_awaited ? &state->report : NULL);
    struct finding *finding = inquiry_report(inquiry, FINDING_DEVICE_FAULT, SEVERITY_ERROR);
    finding_quote(finding, &state->pinned_call);
    if (state->pinned)
        finding_evidence(finding, "GPUTRACE_SYNC waited after each piece of work, and found the fault at %s s.",
                         unit_time(process_time(inquiry->process, state->pinned->ticks)).text);
    list_culprits(inquiry, finding, &culprits, meaning->driver_status);
    if (sign) {
        finding_cite(finding, sign);
        if (!state->has_blocked)
            finding_evidence(finding, "That call only reports the fault: kernels run some time after their launch.");
        explain_consequences(state, inquiry, finding, sign);
    }
    finding->site = culprits.confidence ? site_of(inquiry, culprits.items) : state->pinned_call.site;
    finding->layer = culprits.confidence
                         ? sites_variant(&inquiry->process->catalog, culprits.items->launches.site).layer
                         : state->pinned_call.layer;
    const char *kernel = culprits.confidence ? inquiry_kernel_name(inquiry, culprits.items[0].launches.kernel) : NULL;
    bool is_certain = culprits.confidence == CONFIDENCE_CERTAIN;
    int64_t failed_ns = state->pinned ? process_time(inquiry->process, state->pinned->ticks) : sign->call.end_ns;
    struct xid_question question = {device, state->clean_ns, failed_ns, meaning->driver_status == STATUS_ASSERT};
    if (finding_add_xids(inquiry, finding, question)) {
        finding_title(finding, "A hardware error of %s likely killed the CUDA context (status %d).",
                      inquiry_device_name(inquiry, device), meaning->driver_status);
        finding->site = NULL;
    } else {
        struct bad_pointer pointer = blamed_pointer(&culprits);
        const char *gist = pointer.doubt ? bad_pointer_gist(inquiry, pointer) : "";
        finding_title(finding, "%s%s%s %s on %s%s (status %d)%s%s.",
                      !kernel      ? "A kernel"
                      : is_certain ? "The kernel "
                                   : "A kernel, likely ",
                      kernel ? kernel : "", kernel && !is_certain ? "," : "",
                      meaning->explanation ? meaning->explanation : "faulted", inquiry_device_name(inquiry, device),
                      pointer.doubt ? "" : ", which killed the CUDA context", meaning->driver_status,
                      !pointer.doubt                     ? ""
                      : pointer.doubt < DOUBT_MISALIGNED ? ", and "
                      : is_certain                       ? ", likely because "
                                                         : ": ",
                      gist);
        advise(state, inquiry, finding, &culprits, meaning->driver_status);
    }
    inquiry->crash_is_explained = true;
    free(culprits.items);
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    (void)run_state;
    struct failure *sign = first_sign(state, inquiry);
    if (sign || pinned_meaning(state->pinned))
        report(state, inquiry, sign);
    pending_free(&state->pending);
    quoted_call_free(&state->pinned_call);
}

const struct rule device_fault_rule = {.state_size = sizeof(struct state),
                                       .begin = begin,
                                       .has_lead = has_lead,
                                       .call = take_call,
                                       .activity = take_activity,
                                       .conclude = conclude};
