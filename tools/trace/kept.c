#include "tools/trace/kept.h"

#include "tools/trace/limits.h"

struct kept *kept_new(const struct process *process) {
    struct kept *kept = allocate(sizeof *kept);
    kept->kinds = allocate(process->kinds.all.count * sizeof *kept->kinds);
    return kept;
}

void kept_free(struct kept *kept) {
    if (!kept)
        return;
    map_free(&kept->failures, free);
    free(kept->kinds);
    free(kept);
}

static uint64_t *failures_of(struct kept *kept, const struct kind *kind, const struct function *function,
                             uint32_t status) {
    uint64_t parts[] = {(uintptr_t)kind, (uintptr_t)function, status};
    uint64_t key = map_key((struct span){(const char *)parts, sizeof parts}), *count = map_get(&kept->failures, key);
    if (!count && kept->failures.count < LIMIT_ROWS / 4)
        map_put(&kept->failures, key, count = allocate(sizeof *count));
    return count;
}

/* Each counts twice: for its kind, and for its function. */
void kept_add_failure(struct kept *kept, const struct call *call) {
    uint64_t *of_function = failures_of(kept, NULL, call->function, (uint32_t)call->result);
    uint64_t *of_kind = call->kind ? failures_of(kept, call->kind, call->function, (uint32_t)call->result) : NULL;
    if (of_function)
        ++*of_function;
    if (of_kind)
        ++*of_kind;
}

void kept_add_activity(struct kept *kept, const struct activity *activity) {
    if (activity->piece) {
        kept->kinds[activity->piece->index].calls++;
        kept->kinds[activity->piece->index].ns += (uint64_t)activity->duration_ns;
    }
    if (activity->piece && activity->call_kind) {
        struct kept_kind *kind = &kept->kinds[activity->call_kind->index];
        uint64_t call = activity->serial * MAX_LANES + (uint64_t)activity->lane + 1;
        kind->timed_calls += kind->last_timed_call != call;
        kind->last_timed_call = call;
    }
}

static uint64_t take_up_to(uint64_t *left, uint64_t wanted) {
    uint64_t taken = !left ? 0 : *left < wanted ? *left : wanted;
    if (left)
        *left -= taken;
    return taken;
}

/* A full table counts a failure under another kind than its call's, so the second round goes by the function. */
void kept_finish(struct kept *kept, const struct process *process) {
    for (int round = 0; round < 2 && kept->failures.count; round++) {
        for (size_t i = 0; i < process->kinds.all.count; i++) {
            const struct kind *row = process->kinds.all.items[i];
            if (row->row->header.sort != ROW_FAILURE || (!round && !row->parent))
                continue;
            uint64_t wanted = row->row->calls[0] + row->row->calls[1] - kept->kinds[i].calls;
            if (!round)
                wanted = take_up_to(failures_of(kept, row->parent, row->function, row->row->status), wanted);
            kept->kinds[i].calls += take_up_to(failures_of(kept, NULL, row->function, row->row->status), wanted);
        }
    }
}
