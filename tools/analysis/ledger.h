/*
 * What each stack held of one memory at a few moments. A moment such as the peak moves with nearly every allocation, so
 * marking it copies nothing: a stack saves what it held only when it first changes afterwards.
 */
#pragma once

#include "tools/base/alloc.h"
#include "tools/base/map.h"

#include <stdbool.h>
#include <stdint.h>

struct stack;

enum ledger_moment {
    AT_PEAK,
    AT_FAILED_ALLOCATION,
    AT_FAILED_LIBRARY_CALL,
    AT_TENSORS_PEAK,
    AT_REFUSAL,
    LEDGER_MOMENTS
};

struct amount {
    int64_t bytes, count;
};

struct ledger_entry {
    const struct stack *stack; /* or NULL */
    struct amount live, saved[LEDGER_MOMENTS];
    uint64_t last_change;
};

/* All zeros is empty. */
struct ledger {
    VECTOR(struct ledger_entry) entries;
    struct map places; /* by stack, the index plus 1 */
    uint64_t changes;
    struct {
        uint64_t changes; /* before it */
        int64_t time_ns;
        bool is_ahead;
    } moments[LEDGER_MOMENTS];
};

/* `change` is negative for a free. */
void ledger_add(struct ledger *ledger, const struct stack *stack, struct amount change, int64_t time_ns);

/* The moment is now, or it is at a time that the changes have not reached yet. */
void ledger_mark(struct ledger *ledger, enum ledger_moment moment, int64_t time_ns);
void ledger_mark_ahead(struct ledger *ledger, enum ledger_moment moment, int64_t time_ns);

struct amount ledger_at(const struct ledger *ledger, const struct ledger_entry *entry, enum ledger_moment moment);
void ledger_free(struct ledger *ledger);
