#include "shim/timing/timing.h"

#include "shim/base/settings.h"
#include "shim/base/waiting.h"
#include "shim/device/cards.h"
#include "shim/device/driver.h"
#include "shim/device/fault.h"
#include "shim/device/state.h"
#include "shim/device/worker.h"
#include "shim/process/trace.h"
#include "shim/record/kinds.h"
#include "shim/timing/cupti.h"
#include "shim/timing/events.h"
#include "shim/timing/graphs.h"
#include "shim/timing/heartbeat.h"
#include "shim/timing/host.h"
#include "shim/timing/streams.h"
#include "shim/timing/windows.h"

#include <stdlib.h>

enum {
    REPEATS_BEFORE_TIMING = 255, /* which only a call on the full path can start */
};

enum progress {
    NOT_STARTED,
    STARTING,
    STARTED
};

static uint32_t progress; /* an enum progress */
static const char *rival; /* why CUPTI is another tool's */

static void set_source(enum activity_source source) {
    STORE(work_plan.source, (uint8_t)source);
    work_plan_need_full_path(FULL_FOR_TIMING, source == SOURCE_EVENT || settings.sync);
}

static void use(enum activity_source chosen, const char *reason) {
    static const char names[][8] = {
        [SOURCE_NONE] = "none", [SOURCE_CUPTI] = "cupti", [SOURCE_EVENT] = "event", [SOURCE_ESTIMATE] = "sampled"};
    set_source(chosen);
    struct note note = note_begin(NOTE(timing));
    note_text(&note, FIELD(timing, source), names[chosen]);
    if (reason)
        note_text(&note, FIELD(timing, reason), reason);
    trace_note(&note);
}

static void note_windows(void) {
    struct note note = note_begin(NOTE(timing));
    note_text(&note, FIELD(timing, source), "sampled");
    note_number(&note, FIELD(timing, windows), true);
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
    if (!trace_is_ours() || !driver_is_usable())
        return;
    /* Also if a signal handler exits from inside the shim, or CUPTI's thread would run on into the teardown. */
    set_source(SOURCE_NONE);
    cupti_finish();
    struct thread *thread = thread_get();
    if (!thread || thread->busy)
        return;
    struct query query = thread_begin_query(thread);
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
    else if (cupti_start(thread, (struct cupti_news){do_without_cupti, note_windows}, &reason))
        use(SOURCE_CUPTI, NULL);
    else
        do_without_cupti(buffer);
    atexit(finish);
}

static bool is_work(const struct function *function) {
    return function->traits & TRAITS_DEVICE_WORK;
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

/* A repeat that is to be timed by events leaves the short path, unless the calls inside it are timed in its place. */
static bool covers(const struct open_call *call) {
    return call->position
               ? takes_events(call->function) && (call->marks.is_untimed || call->kind->source < SOURCE_EVENT)
               : call->marks.covers;
}

static bool is_covered(const struct call *call) {
    for (uint64_t depth = 0; depth < call->frame->depth; depth++)
        if (covers(&call->lane->open[depth]))
            return true;
    return false;
}

/* A kind says whether its calls are captured, so that is asked first. */
static void before_work(const struct call *call) {
    struct open_call *open = call_in_lane(call);
    bool has_started = LOAD(progress) == STARTED;
    if (UNLIKELY(!has_started))
        open->repeats_allowed = REPEATS_BEFORE_TIMING;
    if (!driver_is_usable() || is_covered(call))
        return;
    if (UNLIKELY(!has_started))
        start_once(call);
    enum capture_state capture = CAPTURE_NONE;
    if (captures_are_open())
        capture = stream_of(call) ? stream_capture_state(stream_of(call)) : CAPTURE_UNKNOWN;
    open->marks.is_captured = capture == CAPTURE_ACTIVE;
    open->marks.may_be_captured = capture == CAPTURE_UNKNOWN;
    open->marks.needs_timing = true;
}

/* Returns false to leave it to the calls nested in this one: the stream may be unknown, or no context current yet. */
static bool time_by_events(const struct call *call, bool is_sampled) {
    struct open_call *open = call_in_lane(call);
    void *stream = open->marks.may_be_captured ? NULL : stream_of(call);
    struct samples *samples = stream ? samples_of(open) : NULL;
    if (samples && is_sampled && !samples_are_due(samples, open))
        return true;
    if (!(samples && is_sampled) && (stream || open->marks.may_be_captured))
        open->repeats_allowed = 0;
    uint64_t since_ticks = clock_ticks();
    open->marks.has_events =
        stream && stream_capture_state(stream) == CAPTURE_NONE && events_begin(call, stream, samples);
    lane_excuse(call->lane, since_ticks);
    return open->marks.has_events;
}

/* CUPTI needs nothing of a repeat, but has to be told now and then how many there have been. */
static void time_by_cupti(const struct call *call) {
    uint64_t calls = windows_take_call(call->lane, call_in_lane(call));
    if (calls)
        cupti_expect_records(calls);
}

static void begin_timing(const struct call *call) {
    struct open_call *open = call_in_lane(call);
    enum activity_source source = open->kind ? open->kind->source : LOAD(work_plan.source);
    bool has_dealt = !open->marks.may_be_captured, needs_time = open->marks.needs_timing && !open->marks.is_captured;
    bool is_graph = needs_time && open->kind && call_does(call, TRAIT_GRAPH_LAUNCH);
    if (is_graph && source != SOURCE_CUPTI && !is_inside(call, is_work))
        graphs_list_kernels(open);
    if (needs_time && source >= SOURCE_EVENT && takes_events(call->function))
        has_dealt = time_by_events(call, source == SOURCE_ESTIMATE);
    else if (needs_time && source == SOURCE_CUPTI && !is_inside(call, is_work))
        time_by_cupti(call);
    /* Its handle may stand for other work next time. */
    if (is_graph)
        open->repeats_allowed = 0;
    open->marks.covers = open->marks.needs_timing && has_dealt && takes_events(call->function);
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
    if (call_in_lane(call)->kernel_plus_one)
        note_number(&note, FIELD(device_fault, kernel), call_in_lane(call)->kernel_plus_one - 1);
    trace_note(&note);
    fault_collect(status);
}

/* Many programs never wait in any other way. */
static bool is_blocking_copy(const struct function *function) {
    return (function->traits & TRAIT_COPY) && function->stream_parameter == NO_PARAMETER;
}

static bool is_captured(const struct call *call) {
    for (uint64_t depth = 0; depth <= call->frame->depth; depth++)
        if (call->lane->open[depth].marks.is_captured)
            return true;
    return false;
}

static void after_work(const struct call *call) {
    struct device_state *state = device_state(call->thread);
    bool has_events = LOAD(work_plan.source) >= SOURCE_EVENT;
    if (state->timed_call || call->frame->observer_state)
        events_end(call);
    windows_end_call(call_in_lane(call));
    if (UNLIKELY(captures_are_open()) && !call->result && is_captured(call))
        graphs_add_captured(call);
    if (has_events && is_blocking_copy(call->function) && !call->result && !is_inside(call, is_work))
        events_collect(call->thread);
    if (settings.sync && driver_is_usable())
        wait_for_work(call);
}

static const struct observer work_observer = {.traits = TRAITS_DEVICE_WORK,
                                              .skips_repeats = true,
                                              .before = before_work,
                                              .with_kind = begin_timing,
                                              .after = after_work};

static void after_wait(const struct call *call) {
    if (LOAD(work_plan.source) >= SOURCE_EVENT && !call->result && !call->frame->depth)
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
    fault_ask_for_unfinished = cupti_flush_unfinished;
    if (settings.timing == TIMING_AUTO || settings.timing == TIMING_CUPTI)
        observer_add(&rival_observer);
    observer_add(&capture_observer);
    observer_add(&work_observer);
    observer_add(&graph_observer);
    observer_add(&host_observer);
    observer_add(&heartbeat_observer);
    if (settings.timing != TIMING_OFF) {
        observer_add(&wait_observer);
        observer_add(&context_observer);
        observer_add(&free_observer);
    }
}

/* A child of a process that had started timing can make no CUDA call, so there is nothing to start again. */
void timing_after_fork(void) {
    workers_after_fork();
}
