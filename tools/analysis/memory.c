#include "tools/analysis/memory.h"

#include "tools/analysis/held.h"
#include "tools/analysis/request.h"
#include "tools/analysis/window.h"
#include "tools/symbols/sites.h"

#include <search.h>
#include <stdio.h>

enum {
    MAX_TRACKED = 1 << 18,
    MAX_FAILURES = 10,
};

enum effect {
    EFFECT_NONE,
    EFFECT_ALLOCATE,
    EFFECT_FREE,
    EFFECT_MAP,
    EFFECT_UNMAP,
    EFFECT_RETAIN,
    EFFECT_RESET,
};

/* Virtual memory lives until its handle is released and its last mapping is gone. */
struct holding {
    struct allocation allocation;
    struct memory *memory;
    uint64_t handle_references, ranges;
    bool is_uncounted;
    bool is_confirmed; /* it was still held at the end of the gap */
    int64_t freed_ns;  /* where that is known ahead, or else INT64_MAX */
};

struct range {
    uint64_t start, size;
    struct holding *holding;
    bool is_mapping;
};

static enum effect effect_of(const struct signature *signature) {
    if (signature->traits & TRAIT_MEMORY)
        return signature->role == ROLE_CREATE    ? EFFECT_ALLOCATE
               : signature->role == ROLE_DESTROY ? EFFECT_FREE
                                                 : EFFECT_NONE;
    if (signature->traits & TRAIT_MAPS)
        return EFFECT_MAP;
    if (signature->traits & TRAIT_UNMAPS)
        return EFFECT_UNMAP;
    if (signature->traits & TRAIT_RETAINS)
        return EFFECT_RETAIN;
    return signature->traits & TRAIT_RESETS_DEVICE ? EFFECT_RESET : EFFECT_NONE;
}

/* In a converted trace, the rows are of dropped calls alone. */
static bool gap_hides_none(const struct process *process) {
    for (size_t i = 0; i < process->kinds.all.count; i++) {
        const struct kind *kind = process->kinds.all.items[i];
        if (kind_traits(kind) & TRAIT_MEMORY && kind->function->role == ROLE_CREATE)
            return false;
    }
    return trace_file_has(&process->file, QUIRK_RESTATES_DROPPED) && !process->window.last_blocks;
}

void memory_init(struct memory *memory, struct devices *devices, struct model *model, struct lines *lines) {
    const struct catalog *catalog = &model->process->catalog;
    const struct kinds *kinds = &model->process->kinds;
    *memory = (struct memory){.devices = devices,
                              .objects = &model->objects,
                              .lines = lines,
                              .effects = allocate(catalog->functions.count),
                              .model = model,
                              .gap_hides_none = gap_hides_none(model->process),
                              .catch_up_ns = kinds->allocations.count ? model->gap.end_ns : INT64_MAX,
                              .bytes_by_kind = allocate(kinds->all.count * sizeof *memory->bytes_by_kind),
                              .copies = allocate(kinds->all.count * sizeof *memory->copies)};
    for (size_t i = 0; i < catalog->functions.count; i++)
        memory->effects[i] = (uint8_t)effect_of(catalog->functions.items[i]->signature);
}

static int compare_starts(const void *a, const void *b) {
    return COMPARE(((const struct range *)a)->start, ((const struct range *)b)->start);
}

static int compare_inside(const void *key, const void *node) {
    const struct range *address = key, *range = node;
    return address->start - range->start < range->size ? 0 : compare_starts(key, node);
}

static struct range *find_range(const struct memory *memory, uint64_t address,
                                int (*compare)(const void *, const void *)) {
    struct range **found = tfind(&(struct range){.start = address}, &memory->ranges, compare);
    return found ? *found : NULL;
}

const struct allocation *memory_find(const struct memory *memory, uint64_t address, uint64_t *start) {
    const struct range *range = find_range(memory, address, compare_inside);
    if (range && start)
        *start = range->start;
    return range ? &range->holding->allocation : NULL;
}

bool memory_is_complete(const struct memory *memory, int64_t time_ns) {
    struct interval gap = memory->model->gap;
    return !memory->devices->memory_is_partial && !process_may_lack(memory->objects->process, CALLS_MEMORY) &&
           (time_ns <= gap.start_ns || time_ns >= gap.end_ns || memory->gap_hides_none);
}

static struct usage *usage_of(struct memory *memory, const struct allocation *allocation) {
    struct device *device = devices_get(memory->devices, allocation->device);
    device->is_used = true;
    return allocation->kind == ALLOCATION_PINNED ? &memory->devices->pinned : &device->usage;
}

/* `cause` is NULL at the end of the process, when the allocation stays live. */
static void release_if_unused(struct holding *holding, const struct call *cause) {
    struct memory *memory = holding->memory;
    if (holding->handle_references || holding->ranges)
        return;
    holding->allocation.is_live = !cause;
    holding->allocation.end_ns = cause ? cause->start_ns : memory->objects->process->end_ns;
    if (cause)
        usage_remove(usage_of(memory, &holding->allocation), &holding->allocation);
    if (!cause && holding->allocation.kind != ALLOCATION_PINNED && holding->allocation.bytes > 0 &&
        window_has(memory->objects->process->window, holding->allocation.start_ns))
        lines_cost(memory->lines, holding->allocation.stack)->live_bytes += (uint64_t)holding->allocation.bytes;
    if (memory->on_release)
        memory->on_release(memory->context, &holding->allocation);
    memory->count--;
    free(holding);
}

static void remove_range(struct memory *memory, struct range *range, const struct call *cause) {
    if (!range)
        return;
    tdelete(range, &memory->ranges, compare_starts);
    memory->count -= range->is_mapping;
    struct holding *holding = range->holding;
    /* Its handle may have been released in the gap. */
    if (!--holding->ranges && holding->handle_references && cause && cause->end_ns >= holding->freed_ns) {
        holding->handle_references = 0;
        map_remove(&memory->handles, holding->allocation.address);
    }
    release_if_unused(holding, cause);
    free(range);
}

static void add_range(struct memory *memory, struct range wanted, const struct call *cause) {
    struct range *range = allocate(sizeof *range);
    *range = wanted;
    range->holding->ranges++;
    memory->count += range->is_mapping;
    remove_range(memory, find_range(memory, range->start, compare_starts), cause);
    tsearch(range, &memory->ranges, compare_starts);
}

static void release_handle(struct memory *memory, uint64_t handle, bool completely, const struct call *cause) {
    struct holding *holding = map_get(&memory->handles, handle);
    if (holding && (completely || --holding->handle_references == 0)) {
        holding->handle_references = 0;
        release_if_unused(map_remove(&memory->handles, handle), cause);
    }
}

static bool has_room(struct memory *memory) {
    memory->devices->memory_is_partial |= memory->count >= MAX_TRACKED;
    return memory->count < MAX_TRACKED;
}

static bool subject_is_handle(const struct signature *signature) {
    return signature->parameters[signature->subject].type.kind == VALUE_HANDLE;
}

static void add_failure(struct memory *memory, const struct allocation *request, const struct call *call) {
    struct device *device = devices_get(memory->devices, request->device);
    struct span status = value_name(call_result(call));
    device->failed++;
    ledger_mark(&usage_of(memory, request)->ledger, AT_FAILED_ALLOCATION, call->start_ns);
    if (device->failures.count < MAX_FAILURES)
        (void)VECTOR_PUSH(device->failures);
    struct failed_request *failure = &device->failures.items[device->failures.count - 1];
    *failure = (struct failed_request){.bytes = request->bytes,
                                       .held_bytes = usage_of(memory, request)->live_bytes,
                                       .is_pinned = request->kind == ALLOCATION_PINNED,
                                       .stack = request->stack,
                                       .call_id = call->id,
                                       .time_ns = call->start_ns,
                                       .status = (int32_t)call->result};
    memcpy(failure->function, request->function, sizeof failure->function);
    snprintf(failure->status_name, sizeof failure->status_name, "%.*s", (int)status.length, status.text);
}

/* What lay there before was freed unseen. */
static struct holding *hold(struct memory *memory, struct allocation allocation, bool by_handle,
                            const struct call *cause) {
    struct holding *holding = allocate(sizeof *holding);
    allocation.serial = ++memory->last_serial;
    *holding = (struct holding){allocation, memory, by_handle, 0, cause->is_uncounted, .freed_ns = INT64_MAX};
    memory->count++;
    if (by_handle) {
        release_handle(memory, allocation.address, true, cause);
        map_put(&memory->handles, allocation.address, holding);
    } else {
        add_range(
            memory,
            (struct range){allocation.address, allocation.bytes > 0 ? (uint64_t)allocation.bytes : 0, holding, false},
            cause);
    }
    usage_add(usage_of(memory, &allocation), &allocation, window_interval(memory->objects->process).start_ns);
    return holding;
}

static void allocate_memory(struct memory *memory, const struct arguments *arguments) {
    const struct call *call = arguments->call;
    struct allocation allocation = request_decode(memory->objects, arguments);
    bool by_handle = subject_is_handle(arguments->signature);
    if (call->failed && !call->is_uncounted)
        add_failure(memory, &allocation, call);
    if (call->failed || !allocation.address || !has_room(memory))
        return;
    /* In a converted trace, the runtime's restated call may repeat the driver's. */
    struct range *old = by_handle ? NULL : find_range(memory, allocation.address, compare_starts);
    if (old && call->is_uncounted && old->holding->is_uncounted && old->holding->allocation.bytes == allocation.bytes)
        return;
    hold(memory, allocation, by_handle, call);
    if (allocation.kind == ALLOCATION_PINNED || allocation.bytes <= 0 || call->is_uncounted)
        return;
    lines_cost(memory->lines, allocation.stack)->allocated_bytes += (uint64_t)allocation.bytes;
    if (call->kind)
        memory->bytes_by_kind[call->kind->index] += (uint64_t)allocation.bytes;
}

/* One call may cover several mappings that lie side by side. */
static void unmap(struct memory *memory, const struct arguments *arguments) {
    uint64_t start = (uint64_t)argument_integer(arguments, "ptr", 0),
             size = (uint64_t)argument_integer(arguments, "size", 0);
    struct range *range;
    for (uint64_t done = 0; done < size && (range = find_range(memory, start + done, compare_starts));) {
        done += range->size;
        remove_range(memory, range, arguments->call);
    }
}

static void remove_ranges(struct memory *memory, bool (*goes)(const struct range *range, int64_t detail),
                          int64_t detail, const struct call *cause) {
    void *kept = NULL;
    while (memory->ranges) {
        struct range *range = *(struct range **)memory->ranges;
        if (goes(range, detail)) {
            remove_range(memory, range, cause);
        } else {
            tdelete(range, &memory->ranges, compare_starts);
            tsearch(range, &kept, compare_starts);
        }
    }
    memory->ranges = kept;
}

static bool is_on_device(const struct range *range, int64_t device) {
    return !range->is_mapping && range->holding->allocation.device == device;
}

static bool is_unconfirmed(const struct range *range, int64_t unused) {
    (void)unused;
    return range->is_mapping || !range->holding->is_confirmed;
}

static struct holding *find_held(const struct memory *memory, const struct allocation *allocation, bool by_handle) {
    const struct range *range = by_handle ? NULL : find_range(memory, allocation->address, compare_starts);
    struct holding *holding = by_handle ? map_get(&memory->handles, allocation->address)
                              : range   ? range->holding
                                        : NULL;
    return holding && holding->allocation.call_id == allocation->call_id ? holding : NULL;
}

static void drop_unconfirmed(struct memory *memory, const struct call *cause) {
    VECTOR(uint64_t) gone = {0};
    for (size_t i = 0; i < memory->handles.capacity; i++) {
        const struct holding *holding = memory->handles.entries[i].value;
        if (holding && !holding->is_confirmed)
            *VECTOR_PUSH(gone) = memory->handles.entries[i].key;
    }
    for (size_t i = 0; i < gone.count; i++)
        release_handle(memory, gone.items[i], true, cause);
    free(gone.items);
    remove_ranges(memory, is_unconfirmed, 0, cause);
}

static void take_held(struct memory *memory, const struct held *held, bool may_add, const struct call *cause) {
    bool by_handle;
    struct allocation allocation = request_of_row(memory->objects->process, &held->row, &by_handle);
    struct holding *holding = held->row.mapped ? map_get(&memory->handles, request_handle(held->row.mapped))
                                               : find_held(memory, &allocation, by_handle);
    if (held->row.mapped) {
        if (may_add && holding && has_room(memory))
            add_range(memory, (struct range){held->row.key, held->row.bytes, holding, true}, cause);
        return;
    }
    if (!holding && may_add && has_room(memory))
        holding = hold(memory, allocation, by_handle, cause);
    if (holding && may_add)
        holding->freed_ns = held->freed_ns;
    if (holding)
        holding->is_confirmed = true;
}

/* What went goes before what came is added, or the peak would have both. */
void memory_catch_up(struct memory *memory) {
    struct held_list held = held_at(memory->model->process, memory->catch_up_ns, 2 * MAX_TRACKED);
    struct call cause = {.start_ns = memory->catch_up_ns, .end_ns = memory->catch_up_ns};
    memory->catch_up_ns = INT64_MAX;
    for (size_t i = 0; i < held.count; i++)
        take_held(memory, &held.items[i], false, &cause);
    drop_unconfirmed(memory, &cause);
    for (size_t i = 0; i < held.count; i++)
        take_held(memory, &held.items[i], true, &cause);
    free(held.items);
}

/* What the runtime or NCCL does for an allocation or a free is part of that call. */
static bool is_passed_on(const struct memory *memory, const struct call *call) {
    for (const struct call *outer = call->parent; outer; outer = outer->parent)
        if (memory->effects[outer->function->index] == memory->effects[call->function->index])
            return true;
    return false;
}

void memory_begin_call(struct memory *memory, const struct call *call) {
    enum effect effect = memory->effects[call->function->index];
    if ((effect != EFFECT_FREE && effect != EFFECT_UNMAP) || call->failed || is_passed_on(memory, call))
        return;
    struct arguments arguments;
    arguments_decode(&arguments, call);
    uint64_t subject = (uint64_t)value_integer(argument_value(&arguments, arguments.signature->subject), 0);
    if (effect == EFFECT_UNMAP)
        unmap(memory, &arguments);
    else if (subject_is_handle(arguments.signature))
        release_handle(memory, subject, false, call);
    else
        remove_range(memory, find_range(memory, subject, compare_starts), call);
}

void memory_end_call(struct memory *memory, const struct call *call) {
    enum effect effect = memory->effects[call->function->index];
    if (call->outcome != CALL_RETURNED || is_passed_on(memory, call))
        return;
    struct arguments arguments;
    arguments_decode(&arguments, call);
    struct holding *holding =
        call->failed ? NULL : map_get(&memory->handles, (uint64_t)argument_integer(&arguments, "handle", 0));
    if (effect == EFFECT_ALLOCATE)
        allocate_memory(memory, &arguments);
    else if (effect == EFFECT_RESET && !call->failed)
        remove_ranges(memory, is_on_device, argument_integer(&arguments, "dev", call->device), call);
    else if (effect == EFFECT_RETAIN && holding)
        holding->handle_references++;
    else if (effect == EFFECT_MAP && holding && has_room(memory))
        add_range(memory,
                  (struct range){(uint64_t)argument_integer(&arguments, "ptr", 0),
                                 (uint64_t)argument_integer(&arguments, "size", 0), holding, true},
                  call);
}

void memory_enter_window(struct memory *memory) {
    int64_t since_ns = window_interval(memory->objects->process).start_ns;
    for (size_t i = 0; i < memory->devices->all.count; i++)
        usage_restart(&memory->devices->all.items[i]->usage, since_ns);
    usage_restart(&memory->devices->pinned, since_ns);
}

static void release_at_end(void *value) {
    struct holding *holding = value;
    holding->handle_references = 0;
    release_if_unused(holding, NULL);
}

void memory_finish(struct memory *memory) {
    const struct process *process = memory->objects->process;
    struct interval dropped = dropped_period(process);
    if (memory->catch_up_ns != INT64_MAX && memory->catch_up_ns <= window_interval(process).end_ns)
        memory_catch_up(memory);
    while (memory->ranges)
        remove_range(memory, *(struct range **)memory->ranges, NULL);
    map_free(&memory->handles, release_at_end);
    for (size_t i = 0; i < memory->devices->all.count; i++)
        usage_finish(&memory->devices->all.items[i]->usage, window_interval(process).end_ns);
    usage_finish(&memory->devices->pinned, window_interval(process).end_ns);
    memory->devices->memory_is_partial |= process_may_lack(process, CALLS_MEMORY) ||
                                          process_lacks_dropped_work(process) ||
                                          (process->window.last_blocks && !process->kinds.allocations.count) ||
                                          (process->window.is_set && process->file.header.dropped_calls &&
                                           window_overlaps(process->window, dropped.start_ns, dropped.end_ns));
}

void memory_free(struct memory *memory) {
    free(memory->effects);
    free(memory->bytes_by_kind);
    free(memory->copies);
}
