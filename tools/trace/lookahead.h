/* Completes a call at its start, from the events up to its return. For reader.c. */
#pragma once

#include "tools/trace/cursor.h"

struct open_call {
    struct call call;
    uint8_t *storage; /* of the payloads, when the call outlasts its block */
};

/* `cursor` is just after the call's event. Sets the outcome, end, result, outputs, device, kernel and plan. */
void lookahead_complete(struct open_call *open, const struct cursor *cursor, struct process *process);
