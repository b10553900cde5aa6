/* device-fault: a kernel has killed its context, and every later error follows from that. */
#include "tools/diagnose/rule.h"
#include "tools/symbols/demangle.h"

enum {
    MAX_SUSPECTS = 64,
    MAX_LISTED = 12,
    NAME_WIDTH = 120,
};

struct launch {
    const struct function *function;
    uint64_t id, serial;
    uint32_t lane;
    int64_t kernel, start_ns;
    struct place place;
    bool has_finished;
};

/* The work that no successful wait has vouched for yet. It stops changing at the first sign of the fault. */
struct state {
    struct launch launches[MAX_SUSPECTS]; /* a ring */
    size_t first, count;
    uint64_t forgotten;
    int64_t clean_ns;
    int64_t dead_ns; /* when the shim first found the context dead */
    const struct note *dead_note;
    const struct status_meaning *meaning;
};

static struct launch *launch_at(struct state *state, size_t index) {
    return &state->launches[(state->first + index) % MAX_SUSPECTS];
}

static void begin(void *context, struct inquiry *inquiry) {
    struct state *state = context;
    const struct note *note;
    state->clean_ns = EVER;
    state->dead_ns = INT64_MAX;
    for (size_t at = 0; !state->dead_note && (note = catalog_next(&inquiry->process->catalog, NOTE(failure), &at));) {
        if (status_meaning_of_driver(note_number(note, FIELD(failure, context), 0))->symptoms & SYMPTOM_STICKY) {
            state->dead_note = note;
            state->dead_ns = process_time(inquiry->process, note->ticks);
        }
    }
}

static struct place place_of(const struct inquiry *inquiry, const struct call *call) {
    struct arguments arguments;
    arguments_decode(&arguments, call);
    return work_place(&inquiry->pass->model->objects, &arguments);
}

static void add_launch(struct state *state, const struct inquiry *inquiry, const struct call *call) {
    if (state->count == MAX_SUSPECTS) {
        state->first++;
        state->count--;
        state->forgotten++;
    }
    *launch_at(state, state->count++) =
        (struct launch){call->function,          call->id, call->serial, call->lane, call->kernel, call->start_ns,
                        place_of(inquiry, call), false};
}

static void vouch(struct state *state, const struct inquiry *inquiry, const struct call *wait) {
    struct place place = place_of(inquiry, wait);
    bool whole_device = call_traits(wait) & TRAIT_DRAINS_DEVICE;
    size_t kept = 0;
    for (size_t i = 0; i < state->count; i++) {
        const struct launch *launch = launch_at(state, i);
        bool same_device = launch->place.device == place.device || launch->place.device < 0 || place.device < 0;
        if (!same_device || !(whole_device || (launch->place.has_stream && launch->place.stream == place.stream)))
            *launch_at(state, kept++) = *launch;
    }
    state->count = kept;
    state->forgotten = kept ? state->forgotten : 0;
    state->clean_ns = wait->start_ns;
}

static void take_failure(struct state *state, const struct inquiry *inquiry, const struct call *call) {
    const struct failure *failure = failures_of_call(&inquiry->failures, call);
    if (failure && failure->meaning->symptoms & SYMPTOM_STICKY)
        state->meaning = failure->meaning;
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    if (state->meaning || call->start_ns > state->dead_ns)
        return;
    if (call->failed) {
        take_failure(state, inquiry, call);
    } else if (call_traits(call) & (TRAIT_DRAINS_DEVICE | TRAIT_DRAINS_STREAM) && call_succeeded(call)) {
        vouch(state, inquiry, call);
    } else if (call_traits(call) & (TRAITS_DEVICE_WORK & ~(TRAIT_COPY | TRAIT_MEMSET)) && !call->captured) {
        struct launch *last = state->count ? launch_at(state, state->count - 1) : NULL;
        if (!call_is_inside(call, TRAITS_DEVICE_WORK))
            add_launch(state, inquiry, call);
        else if (last && last->lane == call->lane && last->kernel < 0)
            last->kernel = call->kernel;
    }
}

static void take_activity(void *context, struct inquiry *inquiry, const struct activity *activity) {
    struct state *state = context;
    (void)inquiry;
    for (size_t i = 0; i < state->count; i++) {
        struct launch *launch = launch_at(state, i);
        launch->has_finished |= launch->serial == activity->serial && launch->lane == activity->lane;
    }
}

static const char *kernel_name(struct inquiry *inquiry, int64_t kernel) {
    const char *mangled = catalog_kernel(&inquiry->process->catalog, kernel);
    char *full = mangled ? name_demangle(mangled) : NULL;
    const char *name = full ? inquiry_hold(inquiry, name_shorten(full, NAME_WIDTH)) : NULL;
    free(full);
    return name;
}

/* One line for each kernel, in the order of their first launches. */
static void list_launches(struct state *state, struct inquiry *inquiry, struct finding *finding) {
    size_t listed = 0;
    bool some_unfinished = false;
    for (size_t i = 0; i < state->count; i++)
        some_unfinished |= !launch_at(state, i)->has_finished;
    if (state->count)
        finding_evidence(
            finding, "Launched since the last clean synchronisation, oldest first%s:",
            state->forgotten
                ? inquiry_hold(inquiry, string_format(" (after %s more)", unit_count((int64_t)state->forgotten).text))
                : "");
    for (size_t i = 0; i < state->count; i++) {
        const struct launch *launch = launch_at(state, i);
        size_t times = 0, finished = 0, earlier = 0;
        for (size_t j = 0; j < state->count; j++) {
            const struct launch *other = launch_at(state, j);
            bool same = other->function == launch->function && other->kernel == launch->kernel;
            times += same;
            finished += same && other->has_finished;
            earlier += same && j < i;
        }
        if (earlier || (++listed > MAX_LISTED && i + MAX_LISTED < state->count))
            continue;
        const char *kernel = kernel_name(inquiry, launch->kernel);
        finding_evidence(finding, "  %s%s%s (call %s%s%s)", kernel ? kernel : "", kernel ? " by " : "",
                         launch->function->name, unit_count((int64_t)launch->id).text,
                         times > 1 ? inquiry_hold(inquiry, string_format(", %zu times", times)) : "",
                         some_unfinished && finished == times ? "; the device reported its end" : "");
    }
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

/* What GPUTRACE_SYNC saw. The program itself may never have asked. */
static const struct status_meaning *pinned_meaning(const struct note *pinned) {
    const struct status_meaning *meaning =
        status_meaning_of_driver(note_number(pinned, FIELD(device_fault, status), 0));
    return meaning->symptoms & SYMPTOM_STICKY ? meaning : NULL;
}

/* `sign` is NULL if no call of the program's failed. */
static void report(struct state *state, struct inquiry *inquiry, struct failure *sign) {
    const struct note *pinned = catalog_last(&inquiry->process->catalog, NOTE(device_fault));
    const struct status_meaning *meaning =
        !sign                                      ? pinned_meaning(pinned)
        : sign->meaning->symptoms & SYMPTOM_STICKY ? sign->meaning
        : sign->symptoms & SYMPTOM_STICKY
            ? sign->inner_meaning
            : status_meaning_of_driver(note_number(sign->note, FIELD(failure, context), 0));
    const char *kernel = pinned ? kernel_name(inquiry, note_number(pinned, FIELD(device_fault, kernel), -1))
                         : state->count == 1 && inquiry_has_all(inquiry, CALLS_WORK)
                             ? kernel_name(inquiry, launch_at(state, 0)->kernel)
                             : NULL;
    struct finding *finding = inquiry_report(inquiry, FINDING_DEVICE_FAULT, SEVERITY_ERROR);
    finding_title(finding, "%s%s %s on %s, which killed the CUDA context (status %d).",
                  kernel ? "The kernel " : "A kernel", kernel ? kernel : "",
                  meaning->explanation ? meaning->explanation : "faulted",
                  inquiry_device_name(inquiry, sign ? sign->call.device
                                                    : (int)note_number(pinned, FIELD(device_fault, device), -1)),
                  meaning->driver_status);
    if (sign) {
        finding_cite(finding, sign);
        finding_evidence(finding, "That call only reports the fault: kernels run some time after their launch.");
        explain_consequences(state, inquiry, finding, sign);
    }
    if (pinned)
        finding_evidence(finding, "GPUTRACE_SYNC waited after each piece of work, and found the fault at %s s.",
                         unit_time(process_time(inquiry->process, pinned->ticks)).text);
    list_launches(state, inquiry, finding);
    if (!kernel && !pinned) {
        finding_advice(finding, "To pin the fault on one kernel, trace the program again with:");
        finding_command(finding, "export GPUTRACE_SYNC=1");
    }
    finding_advice(finding, "Check the kernel's inputs: the usual cause is an index or a label that is out of range. "
                            "NVIDIA's compute-sanitizer finds the line.");
    inquiry->crash_is_explained = true;
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    (void)run_state;
    struct failure *sign = first_sign(state, inquiry);
    if (sign || pinned_meaning(catalog_last(&inquiry->process->catalog, NOTE(device_fault))))
        report(state, inquiry, sign);
}

const struct rule device_fault_rule = {.state_size = sizeof(struct state),
                                       .begin = begin,
                                       .call = take_call,
                                       .activity = take_activity,
                                       .conclude = conclude};
