#include "shim/timing/streams.h"

#include "shim/base/waiting.h"
#include "shim/device/driver.h"
#include "shim/record/kinds.h"

enum {
    MOST_CAPTURES = 128,
    LONGEST_HOLD_MS = 500,
};

void *stream_of(const struct call *call) {
    uint64_t stream;
    return !call_stream(call, &stream) ? NULL : stream ? (void *)stream : STREAM_LEGACY;
}

enum capture_state stream_capture_state(void *stream) {
    int status = -1;
    bool needs_context = stream == STREAM_LEGACY || stream == STREAM_PER_THREAD;
    if ((needs_context && !driver_current_context()) || DRIVER(cuStreamIsCapturing, stream, &status) != 0 || status < 0)
        return CAPTURE_UNKNOWN;
    return status ? CAPTURE_ACTIVE : CAPTURE_NONE;
}

static struct lock captures_lock;
static uint32_t holders;

/* The runtime and the driver each report the same capture. */
static struct open_capture {
    const void *stream;
    enum family family;
} captures[MOST_CAPTURES];
static unsigned capture_count;

bool captures_are_open(void) {
    return LOAD(capture_count) != 0;
}

bool captures_hold_off(void) {
    __atomic_fetch_add(&holders, 1, __ATOMIC_SEQ_CST);
    if (!__atomic_load_n(&capture_count, __ATOMIC_SEQ_CST))
        return true;
    captures_let_in();
    return false;
}

void captures_let_in(void) {
    __atomic_fetch_sub(&holders, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&capture_count, __ATOMIC_SEQ_CST))
        wake_waiters(&holders);
}

static void wait_for_holders(void) {
    uint64_t deadline = clock_monotonic_ns() + (uint64_t)LONGEST_HOLD_MS * NS_PER_MS;
    for (uint32_t count; (count = __atomic_load_n(&holders, __ATOMIC_SEQ_CST)) && clock_monotonic_ns() < deadline;)
        wait_while(&holders, count, LONGEST_HOLD_MS / 10);
}

static struct open_capture capture_of(const struct call *call) {
    const void *stream = stream_of(call);
    return (struct open_capture){stream == STREAM_PER_THREAD ? call->thread : stream,
                                 call->function->signature->family};
}

static void before_capture_call(const struct call *call) {
    if (!call_does(call, TRAIT_BEGINS_CAPTURE))
        return;
    lock_take(&captures_lock);
    if (capture_count < MOST_CAPTURES) {
        captures[capture_count] = capture_of(call);
        __atomic_store_n(&capture_count, capture_count + 1, __ATOMIC_SEQ_CST);
        work_plan_need_full_path(FULL_FOR_CAPTURE, true);
    }
    lock_release(&captures_lock);
    wait_for_holders();
}

/* An end that fails has usually ended the capture all the same, so the driver is asked. */
static void after_capture_call(const struct call *call) {
    bool begins = call_does(call, TRAIT_BEGINS_CAPTURE);
    if (!captures_are_open() || (begins && !call->result) ||
        (!begins && call->result && stream_capture_state(stream_of(call)) == CAPTURE_ACTIVE))
        return;
    struct open_capture ended = capture_of(call);
    lock_take(&captures_lock);
    for (unsigned i = 0; i < capture_count; i++)
        if (captures[i].stream == ended.stream && captures[i].family == ended.family) {
            captures[i] = captures[capture_count - 1];
            STORE(capture_count, capture_count - 1);
            work_plan_need_full_path(FULL_FOR_CAPTURE, capture_count != 0);
            break;
        }
    lock_release(&captures_lock);
}

const struct observer capture_observer = {
    .traits = TRAIT_BEGINS_CAPTURE | TRAIT_ENDS_CAPTURE,
    .essential = true,
    .before = before_capture_call,
    .after = after_capture_call,
};
