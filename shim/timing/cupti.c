#include "shim/timing/cupti.h"

#include "common/api_rows.h"
#include "shim/base/files.h"
#include "shim/base/pages.h"
#include "shim/bind/next.h"
#include "shim/crash/masks.h"
#include "shim/device/kernels.h"
#include "shim/device/state.h"
#include "shim/record/file.h"
#include "shim/record/trace.h"
#include "shim/timing/cupti_layout.h"
#include "shim/timing/cupti_library.h"
#include "shim/timing/cupti_records.h"
#include "shim/timing/waiting.h"

#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>

enum {
    /* Small, since a buffer comes back only when all its work has finished. */
    BUFFER_SIZE = 256 << 10,
    FLUSH_PERIOD_MS = 500,
    MOST_CALLBACK_IDS = 2048,
    MOST_UNANSWERED = 200000,
};

enum state {
    OFF,
    RUNNING,
    FINISHING,
    STOPPING,
    LOST
};

static const int kinds[] = {KIND_CONCURRENT_KERNEL, KIND_MEMCPY, KIND_MEMSET, KIND_PEER_MEMCPY};

static uint32_t state, worker_is_running;
static void *subscriber;
static void (*report_loss)(const char *reason);
static uint8_t *spare_buffer;
static uint64_t unanswered;

static bool change_state(uint32_t to) {
    uint32_t from = RUNNING;
    if (!__atomic_compare_exchange_n(&state, &from, to, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        return false;
    wake_waiters(&state);
    return true;
}

/* For a record that comes without a name. */
static uint32_t kernel_being_launched(struct thread *thread) {
    const struct lane *lane = thread->lane;
    bool is_launch = lane && lane->depth && (lane->open[lane->depth - 1].function->signature->traits & TRAIT_LAUNCH);
    return is_launch ? (uint32_t)device_state(thread)->kernel : 0;
}

static void on_callback(void *data, int domain, uint32_t id, const void *details) {
    (void)data;
    const uint32_t *words = details;
    if (domain == DOMAIN_DRIVER_API && words[CALLBACK_SITE / 4] == SITE_ENTER && thread_current)
        correlation_add(words[CALLBACK_CORRELATION / 4], activity_origin(thread_current->lane),
                        kernel_being_launched(thread_current));
    else if (domain == DOMAIN_STATE && id == STATE_FATAL_ERROR && change_state(LOST))
        report_loss("CUPTI reported a fatal error");
}

static void on_request(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = EXCHANGE(spare_buffer, NULL);
    if (!*buffer)
        *buffer = pages_map(BUFFER_SIZE);
    *size = *buffer ? BUFFER_SIZE : 0;
    *most_records = 0;
}

/* CUPTI keeps its own clock, which differs on WSL: replacing it would leave a later client with ours. */
struct conversion {
    uint64_t now_ns, now_ticks;
    double ticks_per_ns;
};

static struct conversion conversion_now(void) {
    struct clock_pair start = trace_header->start, now = clock_read_pair();
    uint64_t cupti_ns = 0, ticks = 0, narrowest = UINT64_MAX;
    /* The tightest of a few tries, since an interruption between the two clocks would shift a whole buffer. */
    for (int i = 0; i < 3; i++) {
        uint64_t before = clock_ticks(), read = 0;
        cupti.GetTimestamp(&read);
        uint64_t width = clock_ticks() - before;
        if (width < narrowest) {
            narrowest = width;
            cupti_ns = read;
            ticks = before + width / 2;
        }
    }
    return (struct conversion){cupti_ns, ticks,
                               (double)(now.ticks - start.ticks) / (double)(now.monotonic_ns - start.monotonic_ns)};
}

/* 0 for a time outside the process's life, which is then on some other clock. */
static uint64_t ticks_at(const struct conversion *conversion, uint64_t cupti_ns) {
    double ago = (double)(int64_t)(conversion->now_ns - cupti_ns) * conversion->ticks_per_ns;
    bool plausible = ago > -conversion->ticks_per_ns * NS_PER_SECOND &&
                     ago < (double)(conversion->now_ticks - trace_header->start.ticks);
    return plausible ? conversion->now_ticks - (uint64_t)(int64_t)ago : 0;
}

static void write_records(uint8_t *buffer, size_t used) {
    struct conversion conversion = conversion_now();
    /* Not the thread's own lane: this can run in the middle of one of its calls. */
    struct lane *lane = lane_take();
    int status;
    for (uint8_t *record = NULL; (status = cupti.ActivityGetNextRecord(buffer, used, &record)) == 0;) {
        struct activity activity;
        const char *name;
        enum record_outcome outcome = cupti_record_read(record, &activity, &name);
        activities_lost(outcome == RECORD_UNTIMED);
        if (outcome != RECORD_TIMED)
            continue;
        activity.start_ticks = ticks_at(&conversion, activity.start_ticks);
        if (name && *name)
            activity.kernel_plus_one = kernel_id_of_name(span_of(name));
        activity_write(lane, &activity);
    }
    /* At least one: how many follow a bad record is not known. */
    activities_lost(status != END_OF_RECORDS);
    if (lane)
        lane_give_back(lane);
}

static void on_completion(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    (void)context, (void)stream;
    int saved_errno = errno;
    STORE(unanswered, 0);
    if (used && trace_is_ours())
        write_records(buffer, used);
    if (size == BUFFER_SIZE)
        pages_unmap(EXCHANGE(spare_buffer, buffer), BUFFER_SIZE);
    errno = saved_errno;
}

static void flush(uint32_t flags) {
    size_t dropped = 0;
    cupti.ActivityFlushAll(flags);
    if (cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped) == 0)
        activities_lost(dropped);
}

static void detach(void) {
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        cupti.ActivityDisable(kinds[i]);
    flush(FLUSH_FORCED);
    cupti.Unsubscribe(subscriber);
}

/* A program may end by pthread_exit, and then lives only as long as its own threads. */
static bool is_last_thread(void) {
    char buffer[256];
    struct text status = text_in(buffer, sizeof buffer);
    file_read("/proc/self/stat", &status);
    return strstr(buffer, ") Z ") && file_number("/proc/self/status", "Threads:") <= 2;
}

/* A periodic flush is never forced: a kernel that is still running would come back without its end. */
static void *work(void *unused) {
    (void)unused;
    prctl(PR_SET_NAME, "gputrace");
    masks_hide();
    struct thread *thread = thread_get();
    if (thread)
        thread_begin_query(thread);
    for (;;) {
        wait_while(&state, RUNNING, FLUSH_PERIOD_MS);
        if (is_last_thread())
            change_state(FINISHING);
        if (LOAD(state) != RUNNING)
            break;
        flush(0);
    }
    if (LOAD(state) == FINISHING)
        flush(FLUSH_FORCED);
    if (LOAD(state) == STOPPING)
        detach();
    STORE(worker_is_running, false);
    wake_waiters(&worker_is_running);
    return NULL;
}

/* With signals blocked, so that none that is meant for the program comes here. */
static int start_worker(void) {
    pthread_t worker;
    uint64_t before = signal_mask(SIG_BLOCK, ~LIBC_SIGNALS);
    worker_is_running = true;
    int error = NEXT(pthread_create)(&worker, NULL, work, NULL);
    signal_mask(SIG_SETMASK, before);
    if (error)
        worker_is_running = false;
    else
        pthread_detach(worker);
    return error;
}

static int enable(void) {
    for (uint32_t id = 1; id < MOST_CALLBACK_IDS; id++) {
        const char *name = NULL;
        if (cupti.GetCallbackName(DOMAIN_DRIVER_API, id, &name) == 0 && name &&
            (signature_traits(api_function(span_of(name), 0)) & TRAITS_DEVICE_WORK))
            cupti.EnableCallback(1, subscriber, DOMAIN_DRIVER_API, id);
    }
    cupti.EnableCallback(1, subscriber, DOMAIN_STATE, STATE_FATAL_ERROR);
    int status = cupti.ActivityRegisterCallbacks(on_request, on_completion);
    for (size_t i = 0; i < COUNT_OF(kinds) && status == 0; i++)
        status = cupti.ActivityEnable(kinds[i]);
    return status;
}

bool cupti_start(struct thread *thread, void (*on_loss)(const char *reason), struct text *reason) {
    unsigned major = cupti_load(thread, reason);
    if (major > NEWEST_KNOWN_CUPTI)
        text_format(reason, "the records of CUPTI %u are not known", major);
    if (!major || major > NEWEST_KNOWN_CUPTI)
        return false;
    report_loss = on_loss;
    int status = cupti.Subscribe(&subscriber, on_callback, NULL);
    if (status != 0) {
        text_format(reason,
                    status == ERROR_OTHER_SUBSCRIBER ? "another tool has CUPTI" : "CUPTI refused with status %d",
                    status);
        return false;
    }
    STORE(state, RUNNING);
    if ((status = enable()) != 0)
        text_format(reason, "CUPTI refused with status %d", status);
    else if (start_worker() != 0)
        text_add(reason, span_of("no thread could be started"));
    else
        return true;
    STORE(state, OFF);
    detach();
    return false;
}

void cupti_expect_records(void) {
    /* Not worth an atomic addition: a count that is a little low only notices a little later. */
    uint64_t count = __atomic_load_n(&unanswered, __ATOMIC_RELAXED) + 1;
    __atomic_store_n(&unanswered, count, __ATOMIC_RELAXED);
    if (count > MOST_UNANSWERED && cupti_stop())
        report_loss("CUPTI's records stopped coming: a copy that is linked into the program may have taken them");
}

void cupti_flush(void) {
    if (LOAD(state) == RUNNING)
        flush(0);
}

bool cupti_stop(void) {
    bool was_running = change_state(STOPPING);
    wait_while(&worker_is_running, true, LONGEST_WAIT_MS);
    return was_running;
}

void cupti_finish(void) {
    change_state(FINISHING);
    wait_while(&worker_is_running, true, LONGEST_WAIT_MS);
}
