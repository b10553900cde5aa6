#include "shim/device/cudnn_message.h"

#include "shim/bind/library.h"
#include "shim/device/state.h"
#include "shim/device/versions.h"

enum {
    LONGEST_MESSAGE = 64 << 10,
    SEVERITY_INFO_BIT = 1 << 3,
    PARTS_MISMATCH = 1002,
    PART_MISSING = 1008,
};

static bool logs_every_call;

static bool is_inside_cudnn(const struct call *call) {
    for (uint64_t depth = 0; depth < call->frame->depth; depth++)
        if (call->lane->open[depth].function->library->family == FAMILY_CUDNN)
            return true;
    return false;
}

/* Asking makes cuDNN load a part of itself, which ends the process if that is what it has just failed to do. */
static bool may_ask(const struct call *call) {
    return !LOAD(logs_every_call) && !library_is_logging(FAMILY_CUDNN) && !call->thread->ended &&
           !is_inside_cudnn(call) && call->result != PARTS_MISMATCH && call->result != PART_MISSING;
}

void cudnn_message_take(const struct call *call, struct text *reason) {
    void (*get)(char *, size_t) = library_function(call->function->library, "cudnnGetLastErrorString");
    struct text *kept = &device_state(call->thread)->cudnn_message;
    if (!get || !may_ask(call))
        return;
    if (!kept->capacity)
        *kept = text_open(LONGEST_MESSAGE);
    if (!kept->capacity)
        return;
    /* A failure without a message leaves the one before it to be read. */
    struct text fresh = text_open(LONGEST_MESSAGE);
    if (fresh.capacity)
        get(fresh.bytes, fresh.capacity - 1);
    if (fresh.capacity && *fresh.bytes) {
        text_truncate(kept, 0);
        text_add(kept, span_of(fresh.bytes));
        text_add(reason, span_of(fresh.bytes));
    }
    text_close(&fresh);
}

/* As cuDNN does: the text is cut to fit, and is gone afterwards even if there was no room for it. */
static void give_back(const struct call *call) {
    struct text *kept = &device_state(call->thread)->cudnn_message;
    char *message = call_pointer(call, 0);
    size_t size = call_argument(call, 1);
    if (!kept->length)
        return;
    if (message && size && !*message) {
        struct text answer = text_in(message, size);
        text_add(&answer, (struct span){kept->bytes, kept->length});
    }
    text_truncate(kept, 0);
}

static void after(const struct call *call) {
    if (!call->function->returns_status)
        give_back(call);
    else if (call_argument(call, 0) & SEVERITY_INFO_BIT)
        STORE(logs_every_call, true);
}

const struct observer cudnn_message_observer = {
    .names = "cudnnGetLastErrorString cudnnSetCallback", .essential = true, .after = after};
