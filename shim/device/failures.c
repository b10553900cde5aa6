#include "shim/base/map.h"
#include "shim/device/device.h"
#include "shim/device/driver.h"
#include "shim/device/facts.h"
#include "shim/process/trace.h"
#include "shim/stacks/unwind.h"

/* Frameworks retry allocations, and it is the last failure that counts, so those get more notes. */
enum {
    BACKTRACES = 3,
    ALLOCATION_NOTES = 1000
};

static struct map counts;

static void add_context(struct note *note) {
    void *context = NULL;
    int device;
    if (!driver_is_usable() || DRIVER(cuCtxGetCurrent, &context) != 0 || !context)
        return;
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
}

RARELY_CALLED void device_note_failure(const struct call *call) {
    uint64_t key = call->result << 16 | call->function->id, count = map_get(&counts, key);
    if (count >= (call->function->signature->traits & TRAIT_MEMORY ? ALLOCATION_NOTES : BACKTRACES))
        return;
    struct query query = thread_begin_query(call->thread);
    map_put(&counts, key, count + 1);
    facts_note_driver();
    struct note note = note_begin(NOTE(failure));
    note_number(&note, FIELD(failure, lane), call->lane->slot->origin.lane);
    note_number(&note, FIELD(failure, serial), call->frame->serial);
    note_number(&note, FIELD(failure, function), call->function->id);
    note_number(&note, FIELD(failure, status), call->result);
    add_context(&note);
    if (count < BACKTRACES)
        backtrace_describe_caller(&note);
    trace_note(&note);
    thread_end_query(call->thread, query);
}

void device_forget_failures(void) {
    map_clear(&counts);
}
