#include "shim/timing/cupti.h"

#include "common/api_rows.h"
#include "common/count.h"
#include "shim/base/settings.h"
#include "shim/base/waiting.h"
#include "shim/device/worker.h"
#include "shim/timing/activity.h"
#include "shim/timing/cupti_buffers.h"
#include "shim/timing/cupti_layout.h"
#include "shim/timing/replays.h"
#include "shim/timing/streams.h"
#include "shim/timing/windows.h"

enum {
    LINGERING_PERIOD_MS = 250,
    MOST_CALLBACK_IDS = 2048,
    MOST_UNANSWERED = 200000,
    FEWEST_TO_JUDGE = 100,
    MOST_LINGERING_FLUSHES = 40,
    POOL_BUFFERS = 16,           /* of 3 MB and 100,000 records each, in every context. Its own limit is 250 */
    RELEASE_THAT_HANGS = 130000, /* in cuptiActivityDisable, which its first update mends */
    FIRST_WITH_GRAPH_IDS = 14,
    FIRST_WITH_LASTING_GRAPH_IDS = 130101,
};

enum state {
    OFF,
    RUNNING,
    LINGERING, /* new work is timed otherwise, but records are still to come */
    FINISHING,
    STOPPING,
    ABANDONED, /* the program has not waited any longer, and CUPTI is its own now */
    LOST
};

static const int kinds[] = {KIND_CONCURRENT_KERNEL, KIND_MEMCPY, KIND_MEMSET, KIND_PEER_MEMCPY};

static uint32_t state, worker_is_running, version;
static uint32_t alarms; /* counts the reasons for the worker to wake */
static void *subscriber;
static void (*report_loss)(const char *reason);

/* The worker's own, once it runs. */
static bool is_enabled;
static uint16_t callback_ids[MOST_CALLBACK_IDS];
static size_t callback_count;

static void wake_worker(void) {
    FETCH_ADD(alarms, 1);
    wake_waiters(&alarms);
}

static bool change_state_from(uint32_t from, uint32_t to) {
    if (!__atomic_compare_exchange_n(&state, &from, to, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        return false;
    wake_worker();
    return true;
}

/* Returns whether CUPTI was still the source of new times. */
static bool change_state(uint32_t to) {
    if (change_state_from(RUNNING, to))
        return true;
    change_state_from(LINGERING, to);
    return false;
}

static void report_fatal_error(const char *details) {
    char buffer[256], message[160];
    struct text reason = text_in(buffer, sizeof buffer);
    const char *text = NULL;
    long length = peek(NULL, (void *)&text, details + STATE_MESSAGE, sizeof text)
                      ? peek_string(NULL, message, text, sizeof message)
                      : 0;
    text_format(&reason, "CUPTI reported a fatal error%s%.*s", length > 0 ? ": " : "", length > 0 ? (int)length : 0,
                message);
    report_loss(buffer);
}

static void on_callback(void *data, int domain, uint32_t id, const void *details) {
    (void)data;
    const uint32_t *words = details;
    if (domain == DOMAIN_DRIVER_API && words[CALLBACK_SITE / 4] == SITE_ENTER)
        cupti_note_submission(words[CALLBACK_CORRELATION / 4]);
    else if (domain == DOMAIN_STATE && id == STATE_FATAL_ERROR && change_state(LOST))
        report_fatal_error(details);
}

static void flush(uint32_t flags) {
    size_t dropped = 0;
    cupti.ActivityFlushAll(flags);
    if (cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped) == 0)
        activities_lost(dropped);
}

static void unsubscribe(void) {
    void *own = EXCHANGE(subscriber, NULL);
    if (own)
        cupti.Unsubscribe(own);
}

/* Once it is abandoned, each further step would undo what the program has set up. */
static void disable_kinds(void) {
    for (size_t i = 0; i < COUNT_OF(kinds) && is_enabled && LOAD(state) != ABANDONED; i++)
        cupti.ActivityDisable(kinds[i]);
    is_enabled = false;
}

static void set_callbacks(bool are_wanted) {
    for (size_t i = 0; i < callback_count && LOAD(state) == RUNNING; i++)
        cupti.EnableCallback(are_wanted, LOAD(subscriber), DOMAIN_DRIVER_API, callback_ids[i]);
}

/* The callbacks come first, so that each record has its call. */
static int enable_kinds(void) {
    int status = 0;
    set_callbacks(true);
    is_enabled = true;
    for (size_t i = 0; i < COUNT_OF(kinds) && status == 0 && LOAD(state) == RUNNING; i++)
        status = cupti.ActivityEnable(kinds[i]);
    return status;
}

static void detach(void) {
    disable_kinds();
    if (LOAD(state) != ABANDONED)
        flush(FLUSH_FORCED);
    unsubscribe();
}

static void linger(const char *reason) {
    if (change_state_from(RUNNING, LINGERING))
        report_loss(reason);
}

/* Neither is done during a capture, which whatever CUPTI does on the device could spoil. */
static bool open_window(void) {
    if (!captures_hold_off())
        return false;
    replays_begin_run(version >= FIRST_WITH_GRAPH_IDS && version < FIRST_WITH_LASTING_GRAPH_IDS, cupti_holds_buffers());
    int status = enable_kinds();
    captures_let_in();
    if (status != 0)
        linger("CUPTI refused to start again");
    return status == 0;
}

static bool close_window(void) {
    if (!captures_hold_off())
        return false;
    disable_kinds();
    set_callbacks(false);
    captures_let_in();
    return true;
}

static void judge_records(void) {
    static struct cupti_counts judged;
    uint64_t records = LOAD(cupti_counts.records), untimed = LOAD(cupti_counts.untimed);
    if (records - judged.records < FEWEST_TO_JUDGE)
        return;
    if (2 * (untimed - judged.untimed) > records - judged.records)
        linger("CUPTI's records came back without times");
    judged = (struct cupti_counts){.records = records, .untimed = untimed};
}

/* Gives the milliseconds until the next. A flush here is never forced: a running kernel would lose its end. */
static uint64_t take_turn(void) {
    static unsigned lingering;
    if (is_enabled || cupti_holds_buffers())
        flush(0);
    judge_records();
    if (LOAD(state) == RUNNING)
        return windows_advance();
    if (!lingering++)
        cupti_mark_buffers();
    else if (cupti_marked_buffers_are_back() || lingering == MOST_LINGERING_FLUSHES)
        change_state(STOPPING);
    return LINGERING_PERIOD_MS;
}

static bool is_working(void) {
    return LOAD(state) == RUNNING || LOAD(state) == LINGERING;
}

static void work(struct thread *thread) {
    (void)thread;
    uint64_t pause_ms = LINGERING_PERIOD_MS, looked_ns = 0;
    for (uint32_t heard = 0; is_working();) {
        wait_while(&alarms, heard, pause_ms);
        heard = LOAD(alarms);
        if (clock_monotonic_ns() - looked_ns >= (uint64_t)LINGERING_PERIOD_MS * NS_PER_MS) {
            looked_ns = clock_monotonic_ns();
            if (workers_are_alone())
                change_state(FINISHING);
        }
        if (is_working())
            pause_ms = take_turn();
    }
    if (LOAD(state) == FINISHING)
        flush(FLUSH_FORCED);
    if (LOAD(state) == STOPPING)
        detach();
    windows_finish();
    STORE(worker_is_running, false);
    wake_waiters(&worker_is_running);
}

static int enable(void) {
    for (uint32_t id = 1; id < MOST_CALLBACK_IDS; id++) {
        const char *name = NULL;
        if (cupti.GetCallbackName(DOMAIN_DRIVER_API, id, &name) == 0 && name &&
            (signature_traits(api_function(span_of(name), 0)) & TRAITS_DEVICE_WORK))
            callback_ids[callback_count++] = (uint16_t)id;
    }
    cupti.EnableCallback(1, subscriber, DOMAIN_STATE, STATE_FATAL_ERROR);
    if (settings.timing == TIMING_AUTO)
        cupti.ActivitySetAttribute(ATTRIBUTE_POOL_LIMIT, &(size_t){sizeof(size_t)}, &(size_t){POOL_BUFFERS});
    int status = cupti.ActivityRegisterCallbacks(cupti_give_buffer, cupti_take_buffer);
    return status ? status : enable_kinds();
}

static void add_refusal(struct text *reason, int status) {
    const char *name = NULL;
    text_format(reason, "CUPTI refused with status %d", status);
    if (cupti.GetResultString(status, &name) == 0 && name)
        text_format(reason, " (%s)", name);
}

static bool is_usable(unsigned major, struct text *reason) {
    if (major)
        cupti.GetVersion(&version);
    if (major > NEWEST_KNOWN_CUPTI)
        text_format(reason, "the records of CUPTI %u are not known", major);
    else if (major && settings.timing == TIMING_AUTO && version == RELEASE_THAT_HANGS)
        text_add(reason, span_of("CUPTI 13.0 can hang until its first update"));
    else
        return major != 0;
    return false;
}

bool cupti_start(struct thread *thread, struct cupti_news news, struct text *reason) {
    if (!is_usable(cupti_load(thread, reason), reason))
        return false;
    report_loss = news.on_loss;
    windows_start(&(struct window_hooks){open_window, close_window, wake_worker, news.on_windows});
    int status = cupti.Subscribe(&subscriber, on_callback, NULL);
    if (status == ERROR_OTHER_SUBSCRIBER)
        text_add(reason, span_of("another tool has CUPTI"));
    else if (status != 0)
        add_refusal(reason, status);
    if (status != 0)
        return false;

    STORE(state, RUNNING);
    worker_is_running = true;
    if ((status = enable()) != 0)
        add_refusal(reason, status);
    else if (!worker_start(work))
        text_add(reason, span_of("no thread could be started"));
    else
        return true;
    worker_is_running = false;
    STORE(state, OFF);
    detach();
    return false;
}

void cupti_expect_records(uint64_t calls) {
    /* Not worth an atomic addition: a count that is a little low only notices a little later. */
    uint64_t unanswered = __atomic_load_n(&cupti_counts.unanswered, __ATOMIC_RELAXED) + calls;
    __atomic_store_n(&cupti_counts.unanswered, unanswered, __ATOMIC_RELAXED);
    if (unanswered > MOST_UNANSWERED && cupti_stop())
        report_loss("CUPTI's records stopped coming: a copy that is linked into the program may have taken them");
}

void cupti_flush(void) {
    if (is_working())
        flush(0);
}

void cupti_flush_unfinished(void) {
    if (is_working())
        flush(FLUSH_FORCED);
}

bool cupti_stop(void) {
    bool was_running = change_state(STOPPING);
    /* Again at each later call, since a disabling that is under way would also undo the program's enabling. */
    wait_while(&worker_is_running, true, LONGEST_WAIT_MS);
    if (LOAD(worker_is_running) && change_state_from(STOPPING, ABANDONED))
        unsubscribe();
    return was_running;
}

void cupti_finish(void) {
    change_state(FINISHING);
    wait_while(&worker_is_running, true, LONGEST_WAIT_MS);
}
