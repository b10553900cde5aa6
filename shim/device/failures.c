#include "shim/base/hash.h"
#include "shim/base/map.h"
#include "shim/device/architectures.h"
#include "shim/device/device.h"
#include "shim/device/driver.h"
#include "shim/device/facts.h"
#include "shim/device/fault.h"
#include "shim/device/reasons.h"
#include "shim/process/trace.h"
#include "shim/stacks/unwind.h"

/* Frameworks retry allocations, and it is the last failure that counts, so those get more notes. */
enum {
    BACKTRACES = 3,
    ALLOCATION_NOTES = 1000,
    MOST_LINES = 1000,
};

/* The runtime has had the driver's numbers since 10.1. */
enum {
    INVALID_VALUE = 1,
    INVALID_DEVICE_FUNCTION = 98,
    NO_BINARY_FOR_GPU = 209,
    OUT_OF_RESOURCES = 701,
};

enum {
    KERNEL_MAX_THREADS = 0,
    KERNEL_STATIC_SHARED = 1,
    KERNEL_REGISTERS = 4,
    KERNEL_MAX_DYNAMIC_SHARED = 8,
};

static struct map counts, lines;
static unsigned line_count;

/* Returns the status of a query in it. */
static int add_context(struct note *note) {
    int device;
    if (!driver_current_context())
        return 0;
    size_t free = 0, total = 0;
    int mode = driver_relax_capture(), status = DRIVER(cuMemGetInfo_v2, &free, &total);
    driver_restore_capture(mode);
    if (DRIVER(cuCtxGetDevice, &device) == 0)
        note_number(note, FIELD(failure, device), device);
    if (status != DRIVER_LACKS_FUNCTION)
        note_number(note, FIELD(failure, context), status);
    if (status == 0 && total) {
        note_number(note, FIELD(failure, free), free);
        note_number(note, FIELD(failure, total), total);
    }
    return status;
}

static void add_kernel_attribute(struct note *note, const struct number_field *field, int attribute, void *kernel) {
    int value = -1, device = driver_current_device();
    if (device >= 0 && DRIVER(cuFuncGetAttribute, &value, attribute, kernel) != 0)
        DRIVER(cuKernelGetAttribute, &value, attribute, kernel, device);
    if (value >= 0)
        note_number(note, field, value);
}

/* Only a handle that is known by name is safe to ask about. */
static void add_kernel_limits(const struct call *call, struct note *note) {
    if (!call_does(call, TRAIT_LAUNCH) || !call_in_lane(call)->kernel_plus_one || !driver_is_usable())
        return;
    void *kernel = call_pointer(call, call->function->kernel_parameter);
    add_kernel_attribute(note, FIELD(failure, max_threads), KERNEL_MAX_THREADS, kernel);
    add_kernel_attribute(note, FIELD(failure, registers), KERNEL_REGISTERS, kernel);
    add_kernel_attribute(note, FIELD(failure, static_shared), KERNEL_STATIC_SHARED, kernel);
    add_kernel_attribute(note, FIELD(failure, max_dynamic_shared), KERNEL_MAX_DYNAMIC_SHARED, kernel);
}

static void describe(const struct call *call, bool with_backtrace) {
    enum family family = call->function->library->family;
    int status = family == FAMILY_DRIVER || family == FAMILY_RUNTIME ? (int)call->result : 0;
    facts_note_driver();
    struct note note = note_begin(NOTE(failure));
    note_number(&note, FIELD(failure, lane), call->lane->slot->origin.lane);
    note_number(&note, FIELD(failure, serial), call->frame->serial);
    note_number(&note, FIELD(failure, function), call->function->id);
    note_number(&note, FIELD(failure, status), call->result);
    int context_status = add_context(&note);
    if (family == FAMILY_DRIVER && (status == INVALID_VALUE || status == OUT_OF_RESOURCES))
        add_kernel_limits(call, &note);
    if (status == NO_BINARY_FOR_GPU || status == INVALID_DEVICE_FUNCTION)
        architectures_describe(call, &note);
    if (with_backtrace)
        backtrace_describe_caller(&note);
    trace_note(&note);
    fault_collect(context_status > 0 ? context_status : status);
}

static uint64_t key_of(const struct call *call) {
    return call->result << 16 | call->function->id;
}

RARELY_CALLED void device_note_reason(const struct call *call) {
    struct query query = thread_begin_query(call->thread);
    uint64_t count = map_get(&counts, key_of(call));
    reasons_note(call, count);
    if (count < BACKTRACES)
        lane_ask_for_excerpt(call->lane, EXCERPT_OF_NEW_STATUS);
    if (call->function->library->family == FAMILY_DRIVER || driver_is_usable())
        driver_skip_log();
    thread_end_query(call->thread, query);
}

RARELY_CALLED void device_note_failing_line(const struct call *call) {
    uint64_t key = hash_mix(hash_mix(0, key_of(call)), call_in_lane(call)->site);
    if (LOAD(line_count) >= MOST_LINES || map_get(&lines, key))
        return;
    struct query query = thread_begin_query(call->thread);
    FETCH_ADD(line_count, 1);
    map_put(&lines, key, 1);
    lane_ask_for_excerpt(call->lane, EXCERPT_OF_NEW_LINE);
    thread_end_query(call->thread, query);
}

RARELY_CALLED void device_note_failure(const struct call *call) {
    uint64_t count = map_get(&counts, key_of(call));
    struct query query = thread_begin_query(call->thread);
    if (count < ALLOCATION_NOTES)
        map_put(&counts, key_of(call), count + 1);
    if (count < (call_does(call, TRAIT_MEMORY) ? ALLOCATION_NOTES : BACKTRACES))
        describe(call, count < BACKTRACES);
    thread_end_query(call->thread, query);
}

void device_forget_failures(void) {
    map_clear(&counts);
    map_clear(&lines);
    line_count = 0;
}
