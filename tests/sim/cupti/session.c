/* The subscriber and its callbacks, the clock, and the rules about who may use CUPTI. */
#include "cupti/callback_names.h"
#include "cupti/profiler.h"

#include <time.h>

pthread_mutex_t cupti_lock = PTHREAD_MUTEX_INITIALIZER;

static struct CUpti_Subscriber_st {
    _Atomic CUpti_CallbackFunc callback;
    void *_Atomic data;
    _Atomic bool enabled[CALLBACK_LIMIT], hears_of_resource[CUPTI_CBID_RESOURCE_SIZE], hears_of_fatal_errors;
} subscriber;

static _Atomic CUpti_TimestampCallbackFunc client_clock;
static _Atomic bool attached, forked, refused;

struct quirks quirks;

/* Once, since the benchmark counts what this stand-in spends on a launch as the cost of device timing. */
__attribute__((constructor)) static void read_quirks(void) {
    quirks = (struct quirks){
        .busy = sim_has_item("GPUSIM_CUPTI", "busy"),
        .mute_after_fault = sim_has_item("GPUSIM_CUPTI", "mute-after-fault"),
        .late = sim_has_item("GPUSIM_CUPTI", "late"),
        .reordered = sim_has_item("GPUSIM_CUPTI", "reordered"),
        .nameless = sim_has_item("GPUSIM_CUPTI", "nameless"),
        .raw_clock = sim_has_item("GPUSIM_CUPTI", "wsl"),
        .stale_graph_ids = sim_has_item("GPUSIM_CUPTI", "stale-graph-ids"),
        .zero_every = sim_setting("GPUSIM_CUPTI_ZERO_EVERY", 0),
        .drop_every = sim_setting("GPUSIM_CUPTI_DROP_EVERY", 0),
        .fatal_after = sim_setting("GPUSIM_CUPTI_FATAL_AFTER", 0),
    };
}

CUptiResult session_check(void) {
    if (forked) {
        sim_violation("cupti-in-forked-child");
        if (strstr(sim_thread.function, "Flush"))
            sim_hang();
        return CUPTI_ERROR_NOT_INITIALIZED;
    }
    if (refused)
        sim_violation("cupti-after-refusal");
    return CUPTI_SUCCESS;
}

static uint64_t client_now(void) {
    const CUpti_TimestampCallbackFunc clock = client_clock;
    if (clock)
        return clock();
    struct timespec now;
    clock_gettime(quirks.raw_clock ? CLOCK_MONOTONIC_RAW : CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static _Atomic uint64_t monotonic_origin, client_origin;
static _Atomic double client_rate;

/* Like the real one, maps times linearly. A nanosecond clock gets a rate of exactly 1, which keeps durations exact. */
static void calibrate(void) {
    uint64_t ours[2], theirs[2];
    for (int i = 0; i < 2; i++) {
        /* A profiler puts calls into its operators by time, so the rate of its own clock has to be close. */
        sim_sleep(!i ? 0 : client_clock ? 50000000 : 1000000);
        for (uint64_t attempt = 0, closest = UINT64_MAX; attempt < 100; attempt++) {
            const uint64_t before = sim_now(), reading = client_now(), after = sim_now();
            if (after - before < closest) {
                closest = after - before;
                ours[i] = before;
                theirs[i] = reading;
            }
        }
    }
    const double rate = (double)(theirs[1] - theirs[0]) / (double)(ours[1] - ours[0]);
    monotonic_origin = ours[1];
    client_origin = theirs[1];
    client_rate = rate > 0.95 && rate < 1.05 ? 1 : rate;
}

uint64_t client_time(uint64_t monotonic) {
    return client_origin + (int64_t)((double)(int64_t)(monotonic - monotonic_origin) * client_rate);
}

static CUpti_CallbackId search_callback_id(const char *function) {
    for (CUpti_CallbackId id = 0; id < CALLBACK_LIMIT; id++)
        if (callback_names[id] && strcmp(callback_names[id], function) == 0)
            return id;
    return CUPTI_DRIVER_TRACE_CBID_INVALID;
}

static CUpti_CallbackId callback_id(const char *function) {
    static _Thread_local struct known_id {
        const char *function;
        CUpti_CallbackId id;
    } recent[31];
    struct known_id *known = &recent[(uintptr_t)function % COUNT_OF(recent)];
    if (known->function != function)
        *known = (struct known_id){function, search_callback_id(function)};
    return known->id;
}

static void notify(struct sim_submission *submission, CUpti_ApiCallbackSite site) {
    const CUpti_CallbackFunc callback = subscriber.callback;
    if (!callback || !subscriber.enabled[submission->callback_id])
        return;
    const CUpti_CallbackData data = {
        .callbackSite = site,
        .functionName = submission->function,
        .functionParams = submission->parameters,
        .functionReturnValue = &submission->status,
        .symbolName = quirks.nameless ? NULL : submission->kernel,
        .context = sim_thread.context,
        .contextUid = sim_thread.context ? sim_context_of(sim_thread.context)->id : 0,
        .correlationData = &submission->client_data,
        .correlationId = submission->correlation_id,
    };
    SIM_CALL_BACK("cuda-call-in-cupti-callback",
                  callback(subscriber.data, CUPTI_CB_DOMAIN_DRIVER_API, submission->callback_id, &data));
}

static void tell_of_graph(const struct sim_graph_news *news) {
    static const CUpti_CallbackId ids[] = {
        [SIM_GRAPH_CREATED] = CUPTI_CBID_RESOURCE_GRAPH_CREATED,
        [SIM_GRAPH_CLONED] = CUPTI_CBID_RESOURCE_GRAPH_CLONED,
        [SIM_NODE_CREATED] = CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
        [SIM_NODE_CLONED] = CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
        [SIM_EXECUTABLE_CREATED] = CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATED,
    };
    const CUpti_CallbackFunc callback = subscriber.callback;
    if (!callback || !subscriber.hears_of_resource[ids[news->kind]])
        return;
    CUpti_GraphData graph = {news->graph, news->original_graph, news->node, news->original_node, news->type, NULL,
                             NULL};
    if (news->kind == SIM_EXECUTABLE_CREATED)
        graph = (CUpti_GraphData){.graph = news->original_graph, .graphExec = (CUgraphExec)news->graph};
    const CUpti_ResourceData data = {.context = sim_thread.context, .resourceDescriptor = &graph};
    SIM_CALL_BACK("cuda-call-in-cupti-callback",
                  callback(subscriber.data, CUPTI_CB_DOMAIN_RESOURCE, ids[news->kind], &data));
}

/* After a fatal error CUPTI tells the subscriber and detaches itself. */
static void fail_fatally(void) {
    sim_hooks.profiler = NULL;
    const CUpti_CallbackFunc callback = subscriber.callback;
    const CUpti_StateData data = {.notification = {CUPTI_ERROR_UNKNOWN, "simulated fatal error"}};
    if (callback && subscriber.hears_of_fatal_errors)
        SIM_CALL_BACK("cuda-call-in-cupti-callback",
                      callback(subscriber.data, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &data));
}

static void enter(struct sim_submission *submission) {
    static _Atomic uint32_t last_id;
    submission->correlation_id = ++last_id;
    submission->callback_id = callback_id(submission->function);
    submission->start = sim_now();
    notify(submission, CUPTI_API_ENTER);
}

static void leave(struct sim_submission *submission) {
    records_add_call(submission);
    notify(submission, CUPTI_API_EXIT);
    if (submission->correlation_id == quirks.fatal_after)
        fail_fatally();
}

static void mark_forked(void) {
    forked = true;
    sim_hooks.profiler = NULL;
}

void session_attach(void) {
    static const struct sim_profiler profiler = {enter, records_add_work, leave, tell_of_graph};
    if (!atomic_exchange(&attached, true)) {
        pthread_atfork(NULL, NULL, mark_forked);
        calibrate();
    }
    sim_hooks.profiler = &profiler;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data) {
    CUPTI_CALL();
    if (!handle || !callback)
        return CUPTI_ERROR_INVALID_PARAMETER;
    CUpti_CallbackFunc nobody = NULL;
    refused = quirks.busy;
    if (refused || !atomic_compare_exchange_strong(&subscriber.callback, &nobody, callback))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber.data = data;
    session_attach();
    *handle = &subscriber;
    return CUPTI_SUCCESS;
}

static CUptiResult enable(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                          CUpti_CallbackId first, CUpti_CallbackId last) {
    if (handle != &subscriber || !subscriber.callback || last >= CALLBACK_LIMIT)
        return CUPTI_ERROR_INVALID_PARAMETER;
    for (CUpti_CallbackId id = first; id <= last; id++)
        if (domain == CUPTI_CB_DOMAIN_DRIVER_API)
            subscriber.enabled[id] = on;
        else if (domain == CUPTI_CB_DOMAIN_RESOURCE && id < CUPTI_CBID_RESOURCE_SIZE)
            subscriber.hears_of_resource[id] = on;
        else if (domain == CUPTI_CB_DOMAIN_STATE && id == CUPTI_CBID_STATE_FATAL_ERROR)
            subscriber.hears_of_fatal_errors = on;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    CUPTI_CALL();
    TRY(enable(0, handle, CUPTI_CB_DOMAIN_DRIVER_API, 0, CALLBACK_LIMIT - 1));
    TRY(enable(0, handle, CUPTI_CB_DOMAIN_RESOURCE, 0, CALLBACK_LIMIT - 1));
    subscriber.hears_of_fatal_errors = false;
    subscriber.callback = NULL;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
    CUPTI_CALL();
    return enable(on, handle, domain, id, id);
}

CUptiResult cuptiEnableDomain(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain) {
    CUPTI_CALL();
    return enable(on, handle, domain, 0, CALLBACK_LIMIT - 1);
}

CUptiResult cuptiFinalize(void) {
    CUPTI_CALL();
    sim_violation("cupti-finalize");
    sim_hooks.profiler = NULL;
    subscriber.callback = NULL;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
    CUPTI_CALL();
    if (!clock)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (activity_is_enabled(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) && clock != client_clock)
        sim_violation("cupti-clock-changed");
    client_clock = clock;
    calibrate();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp) {
    SIM_CALL();
    *timestamp = client_now();
    return CUPTI_SUCCESS;
}
