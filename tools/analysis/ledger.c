#include "tools/analysis/ledger.h"

void ledger_mark(struct ledger *ledger, enum ledger_moment moment, int64_t time_ns) {
    ledger->moments[moment].changes = ledger->changes;
    ledger->moments[moment].time_ns = time_ns;
    ledger->moments[moment].is_ahead = false;
}

void ledger_mark_ahead(struct ledger *ledger, enum ledger_moment moment, int64_t time_ns) {
    ledger->moments[moment].time_ns = time_ns;
    ledger->moments[moment].is_ahead = true;
}

struct amount ledger_at(const struct ledger *ledger, const struct ledger_entry *entry, enum ledger_moment moment) {
    bool has_changed = !ledger->moments[moment].is_ahead && entry->last_change > ledger->moments[moment].changes;
    return has_changed ? entry->saved[moment] : entry->live;
}

void ledger_add(struct ledger *ledger, const struct stack *stack, struct amount change, int64_t time_ns) {
    uintptr_t key = (uintptr_t)stack + 1, place = (uintptr_t)map_get(&ledger->places, key);
    if (!place) {
        *VECTOR_PUSH(ledger->entries) = (struct ledger_entry){.stack = stack};
        map_put(&ledger->places, key, (void *)(place = ledger->entries.count));
    }
    struct ledger_entry *entry = &ledger->entries.items[place - 1];
    for (enum ledger_moment moment = 0; moment < LEDGER_MOMENTS; moment++) {
        if (ledger->moments[moment].is_ahead && time_ns > ledger->moments[moment].time_ns)
            ledger_mark(ledger, moment, ledger->moments[moment].time_ns);
        entry->saved[moment] = ledger_at(ledger, entry, moment);
    }
    entry->last_change = ++ledger->changes;
    entry->live.bytes += change.bytes;
    entry->live.count += change.count;
}

void ledger_free(struct ledger *ledger) {
    free(ledger->entries.items);
    map_free(&ledger->places, NULL);
}
