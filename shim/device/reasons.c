#include "shim/device/reasons.h"

#include "shim/bind/library.h"
#include "shim/device/compiler_log.h"
#include "shim/device/cudnn_message.h"
#include "shim/device/driver.h"
#include "shim/device/state.h"
#include "shim/process/process.h"
#include "shim/process/trace.h"
#include "shim/store/log.h"

/* Notes are never dropped, so past the first few failures of a kind they share a budget. */
enum {
    LONGEST_REASON = 2048,
    ALWAYS_NOTED = 3,
    MOST_OF_A_KIND = 200,
    BUDGET = 96 << 10,
    PERCENT_OF_NOTES = 40, /* A small trace needs the rest for the names of kernels and functions. */
    NOTE_OVERHEAD = 96,
};

static uint64_t spent;

static void take_nccl_error(const struct call *call, struct text *reason) {
    const char *(*get)(void *) = library_function(call->function->library, "ncclGetLastError");
    long length = get ? peek_string(NULL, reason->bytes, get(NULL), reason->capacity - 1) : 0;
    reason->length = length > 0 ? (size_t)length : 0;
    reason->bytes[reason->length] = '\0';
}

static void keep(struct thread *thread, uint64_t outermost, struct span text) {
    struct device_state *state = device_state(thread);
    if (!state->reason.capacity)
        state->reason = text_open(LONGEST_REASON);
    text_truncate(&state->reason, 0);
    text_add(&state->reason, text);
    state->reason_serial = outermost;
}

void reasons_offer(struct span text) {
    struct thread *thread = thread_current;
    if (!thread || thread->busy || !thread->lane || !thread->lane->depth)
        return;
    struct query query = thread_begin_query(thread);
    keep(thread, thread->lane->open[0].serial + 1, text);
    thread_end_query(thread, query);
}

static void take_own_reason(const struct call *call, struct text *reason) {
    enum family family = call->function->library->family;
    if (family == FAMILY_NCCL)
        take_nccl_error(call, reason);
    else
        compiler_log_take(call, reason);
    if (!reason->length && (family == FAMILY_DRIVER || (family == FAMILY_RUNTIME && driver_is_usable())))
        driver_read_log(reason);
}

static void write_note(const struct call *call, struct span text) {
    while (text.length && (text.text[text.length - 1] == '\n' || text.text[text.length - 1] == ' '))
        text.length--;
    if (!text.length)
        return;
    FETCH_ADD(spent, text.length + NOTE_OVERHEAD);
    struct note note = note_begin(NOTE(reason));
    note_number(&note, FIELD(reason, lane), call->lane->slot->origin.lane);
    note_number(&note, FIELD(reason, serial), call->frame->serial);
    note_format(&note, FIELD(reason, text), "%.*s", SPAN_ARGUMENTS(text));
    trace_note(&note);
}

static bool has_room(void) {
    return LOAD(spent) < BUDGET && log_notes_percent() < PERCENT_OF_NOTES;
}

/* A call that has no reason of its own has that of the last failure inside it. */
void reasons_note(const struct call *call, uint64_t earlier) {
    bool is_wanted = earlier < ALWAYS_NOTED || (earlier < MOST_OF_A_KIND && has_room());
    struct text own = is_wanted ? text_open(LONGEST_REASON) : (struct text){0};
    if (call->function->library->family == FAMILY_CUDNN)
        cudnn_message_take(call, &own);
    else if (own.capacity)
        take_own_reason(call, &own);
    const struct device_state *state = device_state(call->thread);
    uint64_t outermost = call->lane->open[0].serial + 1;
    if (own.length)
        keep(call->thread, outermost, (struct span){own.bytes, own.length});
    if (is_wanted && state->reason_serial == outermost)
        write_note(call, (struct span){state->reason.bytes, state->reason.length});
    text_close(&own);
}
