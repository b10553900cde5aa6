#include "tools/analysis/account.h"

enum {
    MOST_ENTRIES = 4096
};

const char *part_name(enum part part) {
    static const char *const names[TIME_PARTS] = {
        "forward",     "backward",   "optimizer", "evaluation",         "compute",    "communication", "copies",
        "input",       "checkpoint", "compiling", "garbage-collection", "allocating", "launching",     "synchronising",
        "descheduled", "host",       "unknown"};
    return names[part];
}

static struct time_entry *find_entry(struct account *account, enum part part, unsigned circumstances,
                                     const struct stack *stack, const struct op *op,
                                     const struct model_layer *function) {
    uint64_t key = ((uintptr_t)stack_site(stack) + ((uintptr_t)op + (uintptr_t)function) * 0x9e3779b97f4a7c15) * 4093 +
                   circumstances * TIME_PARTS + part;
    struct time_entry *entry = map_get(&account->by_key, key);
    if (entry)
        return entry;
    if ((stack || op || function) && account->entries.count >= MOST_ENTRIES)
        return account_entry(account, part, circumstances, NULL, NULL);
    map_put(&account->by_key, key, *VECTOR_PUSH(account->entries) = entry = allocate(sizeof *entry));
    *entry = (struct time_entry){part, circumstances, stack_site(stack), stack, op, function, .shortest_ns = INT64_MAX};
    return entry;
}

struct time_entry *account_entry(struct account *account, enum part part, unsigned circumstances,
                                 const struct stack *stack, const struct op *op) {
    return find_entry(account, part, circumstances, stack, op, NULL);
}

struct time_entry *account_entry_of_function(struct account *account, const struct stack *stack,
                                             const struct model_layer *function) {
    return find_entry(account, PART_COMPUTE, 0, stack, NULL, function);
}

int64_t account_time(const struct account *account, enum part part) {
    int64_t ns = 0;
    for (size_t i = 0; i < account->entries.count; i++)
        ns += account->entries.items[i]->part == part ? account->entries.items[i]->ns : 0;
    return ns;
}

struct loss account_loss(const struct account *account, enum part part, unsigned with, unsigned without) {
    struct loss loss = {0};
    for (size_t i = 0; i < account->entries.count; i++) {
        const struct time_entry *entry = account->entries.items[i];
        if (entry->part != part || (entry->circumstances & (with | without)) != with || !entry->lost_ns)
            continue;
        loss.ns += entry->lost_ns;
        loss.times = entry->times > loss.times ? entry->times : loss.times;
        loss.top = loss.top && loss.top->lost_ns >= entry->lost_ns ? loss.top : entry;
    }
    return loss;
}

double entry_bandwidth(const struct time_entry *entry) {
    return entry->op && entry->op->shape.tensor_bytes > 0 && entry->pieces && entry->shortest_ns
               ? (double)entry->op->shape.tensor_bytes * 1e9 / (double)entry->shortest_ns
               : -1;
}

void account_free(struct account *account) {
    map_free(&account->by_key, free);
    free(account->entries.items);
}
