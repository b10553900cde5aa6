#include "shim/timing/timing.h"

#include "shim/base/settings.h"
#include "shim/base/waiting.h"
#include "shim/device/cards.h"
#include "shim/device/driver.h"
#include "shim/device/fault.h"
#include "shim/device/state.h"
#include "shim/process/trace.h"
#include "shim/timing/cupti.h"
#include "shim/timing/events.h"
#include "shim/timing/graphs.h"
#include "shim/timing/heartbeat.h"
#include "shim/timing/host.h"
#include "shim/timing/streams.h"
#include "shim/timing/worker.h"

#include <stdlib.h>

enum progress {
    NOT_STARTED,
    STARTING,
    STARTED
};

static enum activity_source source;
static uint32_t progress; /* an enum progress */
static const char *rival; /* why CUPTI is another tool's */

static void use(enum activity_source chosen, const char *reason) {
    static const char names[][8] = {
        [SOURCE_NONE] = "none", [SOURCE_CUPTI] = "cupti", [SOURCE_EVENT] = "event", [SOURCE_ESTIMATE] = "sampled"};
    STORE(source, chosen);
    struct note note = note_begin(NOTE(timing));
    note_text(&note, FIELD(timing, source), names[chosen]);
    if (reason)
        note_text(&note, FIELD(timing, reason), reason);
    trace_note(&note);
}

static void use_events(const char *reason) {
    if (events_are_available())
        use(settings.timing == TIMING_EVENTS ? SOURCE_EVENT : SOURCE_ESTIMATE, reason);
    else
        use(SOURCE_NONE, "the driver has no events");
}

static void do_without_cupti(const char *reason) {
    if (settings.timing == TIMING_CUPTI)
        use(SOURCE_NONE, reason);
    else
        use_events(reason);
}

/* Registered after CUDA has started, so it runs before CUDA's own teardown. */
static void finish(void) {
    struct thread *thread = trace_is_ours() && driver_is_usable() ? thread_get() : NULL;
    if (!thread || thread->busy)
        return;
    struct query query = thread_begin_query(thread);
    STORE(source, SOURCE_NONE);
    cupti_finish();
    events_finish(thread);
    thread_end_query(thread, query);
}

static bool is_under_profiler(void) {
    return environment_get("CUDA_INJECTION64_PATH") || environment_get("NSYS_PROFILING_SESSION_ID") ||
           environment_get("NV_COMPUTE_PROFILER_PERFWORKS_DIR");
}

/* At the first piece of work, since CUDA has then finished initialising. */
static void start(struct thread *thread) {
    char buffer[256];
    struct text reason = text_in(buffer, sizeof buffer);
    if (settings.timing == TIMING_OFF) {
        use(SOURCE_NONE, "GPUTRACE_TIMING is off");
        return;
    }
    if (settings.timing == TIMING_EVENTS || settings.timing == TIMING_SAMPLED)
        use_events(NULL);
    else if (is_under_profiler())
        use(SOURCE_NONE, "a profiler such as Nsight is attached");
    else if (LOAD(rival))
        do_without_cupti(rival);
    else if (cupti_start(thread, do_without_cupti, &reason))
        use(SOURCE_CUPTI, NULL);
    else
        do_without_cupti(buffer);
    atexit(finish);
}

static bool is_work(const struct function *function) {
    return function->traits & TRAITS_DEVICE_WORK;
}

static bool is_launch(const struct function *function) {
    return function->traits & TRAIT_LAUNCH;
}

/* A collective in a group launches nothing until the group ends, so it is the launch that gets events. */
static bool takes_events(const struct function *function) {
    return is_work(function) && function->signature->family != FAMILY_NCCL;
}

static bool is_inside(const struct call *call, bool (*is_wanted)(const struct function *function)) {
    for (uint64_t depth = 0; depth < call->frame->depth; depth++)
        if (is_wanted(call->lane->open[depth].function))
            return true;
    return false;
}

/* The first launch of a program may be the call that initialises CUDA. That is over once it reaches the driver. */
static bool may_start_in(const struct call *call) {
    const struct signature *signature = call->function->signature;
    return !captures_are_open() &&
           (!is_inside(call, is_work) || (signature->family == FAMILY_DRIVER && (signature->traits & TRAIT_LAUNCH)));
}

/* Other threads wait, or their work would go untimed. Not for ever: one of them may hold the loader's lock. */
RARELY_CALLED static void start_once(const struct call *call) {
    uint32_t expected = NOT_STARTED;
    uint64_t since_ticks = clock_ticks();
    if (may_start_in(call) &&
        __atomic_compare_exchange_n(&progress, &expected, STARTING, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        start(call->thread);
    else if (LOAD(progress) == STARTING)
        wait_while(&progress, STARTING, LONGEST_WAIT_MS);
    else
        return;
    STORE(progress, STARTED);
    wake_waiters(&progress);
    host_start_sampling();
    cards_start_watching();
    heartbeat_start();
    lane_excuse(call->lane, since_ticks);
}

static bool is_covered(const struct call *call) {
    const struct covering_call *covering = &device_state(call->thread)->covering;
    return covering->depth_plus_one && covering->depth_plus_one <= call->frame->depth &&
           call->lane->open[covering->depth_plus_one - 1].serial == covering->serial;
}

/* Without its descriptors, one operation cannot stand for another. */
static bool has_known_size(const struct call *call) {
    return !call_does(call, TRAIT_COMPUTE) || call->lane->open[call->frame->depth].shape > SHAPE_OF_A_TRIAL;
}

static bool begin_timing(const struct call *call, void *stream, bool is_sampled) {
    struct device_state *state = device_state(call->thread);
    struct stratum *stratum = is_sampled && has_known_size(call) ? stratum_of(call) : NULL;
    if (stratum && !stratum_is_due(stratum)) {
        state->estimated_frame = call->frame;
        state->stratum = stratum;
        state->stream = stream;
        return true;
    }
    uint64_t since_ticks = clock_ticks();
    bool began = stream_capture_state(stream) == CAPTURE_NONE && events_begin(call, stream, stratum);
    lane_excuse(call->lane, since_ticks);
    return began;
}

/* Returns false to leave it to the calls nested in this one: the stream may be unknown, or no context current yet. */
static bool prepare_timing(const struct call *call) {
    enum activity_source current = LOAD(source);
    struct device_state *state = device_state(call->thread);
    bool wants_events = current >= SOURCE_EVENT && takes_events(call->function), may_be_captured = captures_are_open();
    void *stream = wants_events || may_be_captured ? stream_of(call) : NULL;
    enum capture_state capture = !may_be_captured ? CAPTURE_NONE
                                 : stream         ? stream_capture_state(stream)
                                                  : CAPTURE_UNKNOWN;
    state->is_timed_without_cupti = current != SOURCE_CUPTI;
    state->graph = call_does(call, TRAIT_GRAPH_LAUNCH) ? graphs_find(call) : 0;
    state->estimated_frame = NULL;
    state->is_captured = capture == CAPTURE_ACTIVE;
    if (capture == CAPTURE_ACTIVE)
        lane_event(call->lane, EVENT_CAPTURED, NULL, 0, (struct span){0});
    else if (wants_events)
        return stream && capture == CAPTURE_NONE && begin_timing(call, stream, current == SOURCE_ESTIMATE);
    else if (current == SOURCE_CUPTI)
        cupti_expect_records();
    return capture != CAPTURE_UNKNOWN;
}

static void before_work(const struct call *call) {
    if (!driver_is_usable() || is_covered(call))
        return;
    if (UNLIKELY(LOAD(progress) != STARTED))
        start_once(call);
    if (prepare_timing(call) && takes_events(call->function))
        device_state(call->thread)->covering = (struct covering_call){call->frame->depth + 1, call->frame->serial};
}

static bool is_nccl(const struct function *function) {
    return function->signature->family == FAMILY_NCCL;
}

/* NCCL's kernels wait for one another, so waiting for one of them could never end. */
static void wait_for_work(const struct call *call) {
    static bool faulted;
    void *stream = stream_of(call);
    if (call->result || LOAD(faulted) || !stream || captures_are_open() || is_nccl(call->function) ||
        is_inside(call, is_nccl))
        return;
    /* A context that is dead already refuses this question too. */
    int capture = 0, refusal = DRIVER(cuStreamIsCapturing, stream, &capture);
    if (refusal ? refusal == DRIVER_LACKS_FUNCTION || refusal == DRIVER_CAPTURE_IMPLICIT : capture)
        return;
    int mode = driver_relax_capture(), status = DRIVER(cuStreamSynchronize, stream);
    driver_restore_capture(mode);
    if (status <= 0 || EXCHANGE(faulted, true))
        return;
    struct note note = note_begin(NOTE(device_fault));
    note_number(&note, FIELD(device_fault, lane), call->lane->slot->origin.lane);
    note_number(&note, FIELD(device_fault, serial), call->frame->serial);
    note_number(&note, FIELD(device_fault, status), status);
    if (call->lane->device >= 0)
        note_number(&note, FIELD(device_fault, device), call->lane->device);
    if ((call->function->traits & TRAIT_LAUNCH) && device_state(call->thread)->kernel)
        note_number(&note, FIELD(device_fault, kernel), device_state(call->thread)->kernel - 1);
    trace_note(&note);
    fault_collect(status);
}

/* Many programs never wait in any other way. */
static bool is_blocking_copy(const struct function *function) {
    return (function->traits & TRAIT_COPY) && function->stream_parameter == NO_PARAMETER;
}

static void after_work(const struct call *call) {
    struct device_state *state = device_state(call->thread);
    bool has_events = LOAD(source) >= SOURCE_EVENT;
    if (state->estimated_frame == call->frame) {
        state->estimated_frame = NULL;
        if (!call->result)
            stratum_estimate(state->stratum, call, state->stream);
    } else if (state->timed_call || call->frame->observer_state) {
        events_end(call);
    }
    if (UNLIKELY(state->is_captured) && !call->result && !(call_does(call, TRAIT_LAUNCH) && is_inside(call, is_launch)))
        graphs_add_captured(call);
    if (has_events && is_blocking_copy(call->function) && !call->result && !is_inside(call, is_work)) {
        sampler_note_idle(stream_of(call));
        events_collect(call->thread);
    }
    if (settings.sync && driver_is_usable())
        wait_for_work(call);
}

static const struct observer work_observer = {.traits = TRAITS_DEVICE_WORK, .before = before_work, .after = after_work};

/* Waiting for an event says nothing of the work behind it. */
static void after_wait(const struct call *call) {
    if (LOAD(source) < SOURCE_EVENT || call->result || call->frame->depth)
        return;
    if (call->function->stream_parameter != NO_PARAMETER)
        sampler_note_idle(stream_of(call));
    else if (!call->function->parameter_count)
        sampler_note_idle(NULL);
    events_collect(call->thread);
}

static const struct observer wait_observer = {.traits = TRAIT_WAIT, .after = after_wait};

static void before_context_ends(const struct call *call) {
    if (!driver_is_usable())
        return;
    cupti_flush();
    int device = -1;
    const struct signature *signature = call->function->signature;
    /* A green context is another handle than the context that its events were made in. */
    if (call_does(call, TRAIT_ENDS_CONTEXT) && span_is(signature->parameters[0].c_type, "CUcontext"))
        events_forget(call->thread, call_pointer(call, 0), -1);
    else if (!call_does(call, TRAIT_ENDS_CONTEXT) && signature->parameter_count)
        events_forget(call->thread, NULL, (int)call_argument(call, 0));
    else if (!call_does(call, TRAIT_ENDS_CONTEXT) && (device = driver_current_device()) >= 0)
        events_forget(call->thread, NULL, device);
    else
        events_forget(call->thread, NULL, EVERY_DEVICE);
}

static const struct observer context_observer = {
    .traits = TRAITS_END_OF_CONTEXT,
    .essential = true,
    .before = before_context_ends,
};

/* A second client would take our records and our clock without any error. */
static void give_way(const struct call *call) {
    (void)call;
    __atomic_store_n(&rival, "the program uses CUPTI itself", __ATOMIC_SEQ_CST);
    if (!driver_is_usable())
        return;
    wait_while(&progress, STARTING, LONGEST_WAIT_MS);
    if (cupti_stop())
        do_without_cupti(rival);
}

static const struct observer rival_observer = {.traits = TRAIT_TAKES_CUPTI, .essential = true, .before = give_way};

void timing_add_observers(void) {
    if (settings.timing == TIMING_AUTO || settings.timing == TIMING_CUPTI)
        observer_add(&rival_observer);
    observer_add(&handle_stream_observer);
    observer_add(&capture_observer);
    observer_add(&work_observer);
    observer_add(&graph_observer);
    observer_add(&host_observer);
    observer_add(&heartbeat_observer);
    if (settings.timing != TIMING_OFF) {
        observer_add(&wait_observer);
        observer_add(&context_observer);
    }
}

/* A child of a process that had started timing can make no CUDA call, so there is nothing to start again. */
void timing_after_fork(void) {
    source = SOURCE_NONE;
    workers_after_fork();
}
