#include "tools/analysis/holders.h"

#include "tools/analysis/analysis.h"

#include <fnmatch.h>

/*
 * A native program allocates through a function or two of its own, so the innermost frame is the same for everything:
 *
 *     get_buffer < load_weights < main
 *     get_buffer < init_kv_cache < new_context < main
 *
 * The holder is the first frame outside of those. A frame is an allocator's if its name says so, if several functions
 * call it, or if every stack has it.
 */
struct frame_use {
    const struct site *caller;
    size_t stacks;
    bool has_several_callers;
};

struct frame_uses {
    struct map by_frame;
    size_t stacks;
};

static bool is_python(const struct stack *stack) {
    return stack->frame->function_line;
}

static bool is_same_function(const struct site *a, const struct site *b) {
    return a == b || (a->function && b->function && !strcmp(a->function, b->function));
}

static void count_frames(struct frame_uses *uses, const struct stack *stack) {
    const struct stack *innermost = stack;
    uses->stacks += stack != NULL;
    for (; stack && stack->outer && !is_python(stack); stack = stack->outer) {
        struct frame_use *use = map_get(&uses->by_frame, (uintptr_t)stack->frame);
        if (!use) {
            map_put(&uses->by_frame, (uintptr_t)stack->frame, use = allocate(sizeof *use));
            use->caller = stack->outer->frame;
        }
        use->stacks++;
        use->has_several_callers |= stack == innermost ? use->caller != stack->outer->frame
                                                       : !is_same_function(use->caller, stack->outer->frame);
    }
}

static struct frame_uses frame_uses_of(const struct ledger *ledger, const struct stack *asking) {
    struct frame_uses uses = {0};
    for (size_t i = 0; i < ledger->entries.count; i++)
        if (ledger->entries.items[i].stack != asking)
            count_frames(&uses, ledger->entries.items[i].stack);
    count_frames(&uses, asking);
    return uses;
}

static bool is_allocator(const struct frame_uses *uses, const struct site *frame) {
    static const char names[] = "@(*malloc*|*allocator*|?(*[_:])alloc?(ate)?(_buf*|_mem*|[(]*)|operator new*)";
    const struct frame_use *use = map_get(&uses->by_frame, (uintptr_t)frame);
    return frame->is_installed || (frame->function && !fnmatch(names, frame->function, FNM_EXTMATCH | FNM_CASEFOLD)) ||
           (use && (use->has_several_callers || (uses->stacks > 1 && use->stacks >= uses->stacks)));
}

static const struct stack *caller_in(const struct frame_uses *uses, const struct stack *stack) {
    const struct stack *caller = stack;
    while (caller && !is_python(caller) && is_allocator(uses, caller->frame))
        caller = caller->outer;
    return caller ? caller : stack;
}

const struct stack *allocators_caller(const struct ledger *ledger, const struct stack *asking) {
    struct frame_uses uses = frame_uses_of(ledger, asking);
    const struct stack *caller = caller_in(&uses, asking);
    map_free(&uses.by_frame, free);
    return caller;
}

static int compare_holders(const void *left, const void *right) {
    const struct held_tensors *a = left, *b = right;
    if (a->bytes != b->bytes || a->holder != b->holder)
        return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a->holder, b->holder);
    return strcmp(a->stack ? a->stack->site->label : "", b->stack ? b->stack->site->label : "");
}

static struct held_tensors *add_holder(struct holders *holders, unsigned holder, int64_t bytes) {
    struct held_tensors *held = VECTOR_PUSH(holders->all);
    *held = (struct held_tensors){holder, bytes, .count = -1, .live_bytes = -1, .rise_ns = -1};
    return held;
}

/* A framework's pool grows under the lines that make tensors. */
static struct map sites_of_tensors(const struct process *process) {
    struct map sites = {0};
    for (size_t i = 0; i < process->kinds.tensors.count; i++) {
        const struct tensors_row *row = process->kinds.tensors.items[i];
        if (row->header.sort == ROW_TENSORS)
            map_put(&sites, (uintptr_t)stack_site(sites_stack(&process->catalog, row->place)) + 1, (void *)row);
    }
    return sites;
}

static struct failed_request last_request(const struct device *device) {
    return device->failures.count ? device->failures.items[device->failures.count - 1] : (struct failed_request){0};
}

/* Shares `bytes` out among the sites. What none of them explains has no site. */
static void add_sites(struct holders *holders, const struct process *process, const struct device *device,
                      int64_t bytes) {
    const struct ledger *ledger = &device->usage.ledger;
    struct frame_uses uses = frame_uses_of(ledger, last_request(device).stack);
    struct map places = {0}, of_tensors = device->tensors ? sites_of_tensors(process) : (struct map){0};
    for (size_t i = 0; i < ledger->entries.count; i++) {
        const struct ledger_entry *entry = &ledger->entries.items[i];
        struct amount then = ledger_at(ledger, entry, holders->moment);
        if (!entry->stack || then.bytes <= 0 || then.bytes > bytes ||
            map_get(&of_tensors, (uintptr_t)entry->stack->site + 1))
            continue;
        const struct stack *caller = caller_in(&uses, entry->stack);
        uintptr_t place = (uintptr_t)map_get(&places, (uintptr_t)caller->site);
        if (!place) {
            *VECTOR_PUSH(holders->all) = (struct held_tensors){HOLDER_PROCESS, .rise_ns = -1};
            map_put(&places, (uintptr_t)caller->site, (void *)(place = holders->all.count));
        }
        held_add(&holders->all.items[place - 1], &(struct held_tensors){HOLDER_PROCESS, then.bytes, then.count,
                                                                        entry->live.bytes, caller, .rise_ns = -1});
        bytes -= then.bytes;
    }
    if (bytes > 0)
        add_holder(holders, HOLDER_PROCESS, bytes);
    map_free(&uses.by_frame, free);
    map_free(&places, NULL);
    map_free(&of_tensors, NULL);
}

struct holders holders_at(const struct process *process, const struct device *device, enum ledger_moment moment,
                          const struct note *failure) {
    const struct ledger *ledger = &device->usage.ledger;
    struct holders holders = {.moment = moment,
                              .time_ns = moment == AT_PEAK ? device->usage.peak_ns : ledger->moments[moment].time_ns,
                              .free_bytes = note_number(failure, FIELD(failure, free), -1),
                              .total_bytes = note_number(failure, FIELD(failure, total), device->memory)};
    int64_t allocated = 0, pooled = 0;
    if (holders.free_bytes > holders.total_bytes)
        holders.free_bytes = -1;
    for (size_t i = 0; i < ledger->entries.count; i++)
        allocated += ledger_at(ledger, &ledger->entries.items[i], moment).bytes;
    /* The peak may lie among the calls that the size cap dropped. */
    allocated = moment == AT_PEAK ? device->usage.peak_bytes : allocated;
    for (unsigned holder = 0; moment >= AT_TENSORS_PEAK && device->tensors && holder < POOL_HOLDERS; holder++) {
        const struct held_tensors *held = &device->tensors->held[holder];
        if (held->bytes || held->live_bytes)
            *VECTOR_PUSH(holders.all) = *held;
        pooled = time_clamp(pooled + held->bytes);
    }
    if (moment >= AT_TENSORS_PEAK || !device->tensors)
        add_sites(&holders, process, device, allocated - pooled);
    else if (allocated > 0)
        add_holder(&holders, HOLDER_PROCESS, allocated);
    holders.own_bytes = allocated > pooled ? allocated : pooled;
    if (holders.free_bytes >= 0 && !process_may_lack(process, CALLS_MEMORY) &&
        holders.total_bytes - holders.free_bytes > holders.own_bytes)
        add_holder(&holders, HOLDER_OTHERS, holders.total_bytes - holders.free_bytes - holders.own_bytes);
    VECTOR_SORT(holders.all, compare_holders);
    return holders;
}

static const struct note *last_failure_on(const struct process *process, const struct device *device) {
    const struct note *last = NULL, *note;
    for (size_t at = 0; (note = catalog_next(&process->catalog, NOTE(failure), &at));)
        if (note_number(note, FIELD(failure, device), -1) == device->index &&
            note_number(note, FIELD(failure, free), -1) >= 0)
            last = note;
    return last;
}

struct holders holders_of_device(const struct process *process, const struct device *device) {
    struct failed_request last = last_request(device);
    bool has_failed =
        device->failures.count && !last.is_pinned && (!device->work || device->last_work_ns <= last.time_ns);
    if (device->tensors && !device->tensors->ended_in_refusal)
        return holders_at(process, device, AT_TENSORS_PEAK, NULL);
    if (device->tensors)
        return holders_at(process, device, AT_REFUSAL, has_failed ? last_failure_on(process, device) : NULL);
    if (has_failed && device->usage.peak_ns <= last.time_ns)
        return holders_at(process, device, AT_FAILED_ALLOCATION, last_failure_on(process, device));
    return holders_at(process, device, AT_PEAK, NULL);
}

uint64_t card_key(const struct process *process, const struct device *device) {
    const char *name = device->uuid ? device->uuid : device->pci ? device->pci : device->name ? device->name : "";
    return map_key(span_of(name)) ^ map_key(span_of(process->host));
}

static int compare_neighbours(const void *left, const void *right) {
    const struct neighbour *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a->process->pid, b->process->pid);
}

struct neighbours neighbours_at(const struct analysis *analysis, const struct process *process,
                                const struct device *device, int64_t time_ns) {
    struct neighbours found = {0};
    uint64_t card = card_key(process, device);
    for (size_t i = 0; (device->uuid || device->pci) && i < analysis->processes.count; i++) {
        const struct process_analysis *other = &analysis->processes.items[i];
        for (size_t j = 0; other->process != process && j < other->devices.all.count; j++) {
            const struct device *theirs = other->devices.all.items[j];
            int64_t bytes = time_ns <= other->process->end_ns ? usage_at(&theirs->usage, time_ns) : 0;
            if (bytes > 0 && card_key(other->process, theirs) == card)
                *VECTOR_PUSH(found) = (struct neighbour){other->process, theirs, bytes};
        }
    }
    VECTOR_SORT(found, compare_neighbours);
    return found;
}

const struct held_tensors *holders_find(const struct holders *holders, unsigned holder) {
    for (size_t i = 0; i < holders->all.count; i++)
        if (holders->all.items[i].holder == holder)
            return &holders->all.items[i];
    return NULL;
}

void holders_add_ranks(struct holders *holders, struct neighbours neighbours) {
    struct held_tensors *others = (struct held_tensors *)holders_find(holders, HOLDER_OTHERS);
    int64_t bytes = 0;
    for (size_t i = 0; i < neighbours.count; i++)
        bytes = time_clamp(bytes + neighbours.items[i].bytes);
    /* A neighbour's figure is the most in a step of its timeline, so the driver's word goes first. */
    if (holders->free_bytes >= 0 && (!others || bytes > others->bytes))
        bytes = others ? others->bytes : 0;
    if (!bytes)
        return;
    if (others && !(others->bytes -= bytes))
        *others = holders->all.items[--holders->all.count];
    add_holder(holders, HOLDER_RANKS, bytes);
    VECTOR_SORT(holders->all, compare_holders);
}
