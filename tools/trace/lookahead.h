/* Completes a call at its start, from the events up to its return. For reader.c. */
#pragma once

#include "tools/trace/cursor.h"

struct open_call {
    struct call call;
    uint8_t *storage; /* of the payloads, when the call outlasts its block */
    bool ends_itself; /* it is a repeat with a duration, which no event ends */
    bool is_outside;  /* the window of the skim */
};

/* `start` is just after the call's event. Sets the outcome, end, result, outputs, device, kind, kernel, site and plan.
 */
void lookahead_complete(struct open_call *open, const struct cursor *start, struct process *process);

static inline void call_take_return(struct call *call, const struct event *event) {
    const uint8_t *at = event->payload;
    call->outcome = CALL_RETURNED;
    if (at == event->end)
        return;
    varint_take(&at, event->end, &call->result);
    call->outputs = (struct payload){at, (size_t)(event->end - at)};
    uint32_t status = (uint32_t)call->result;
    call->failed = (call_traits(call) & TRAIT_STATUS) && status && status != call->function->not_ready;
}

/* `number` is twice its row, plus 1 if it was not timed. What the kind leaves open stays as it was. */
static inline void call_take_kind(struct call *call, const struct kind *kind, uint64_t number) {
    call->kind = kind;
    call->is_untimed = number & 1;
    call->captured = kind->row->flags & KIND_CAPTURED;
    call->site = kind->row->site ? kind->row->site : call->site;
    call->kernel = kind->row->kernel_plus_one ? kind->row->kernel_plus_one - 1 : call->kernel;
}

static inline void call_set_end(struct call *call, int64_t end_ns) {
    call->end_ns = end_ns > call->start_ns ? end_ns : call->start_ns;
    if (call->upkeep_ns > call->end_ns - call->start_ns)
        call->upkeep_ns = call->end_ns - call->start_ns;
}
