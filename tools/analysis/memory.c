#include "tools/analysis/memory.h"

#include "tools/analysis/request.h"
#include "tools/analysis/window.h"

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
    bool is_carried;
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

void memory_init(struct memory *memory, struct devices *devices, const struct objects *objects, struct lines *lines) {
    const struct catalog *catalog = &objects->process->catalog;
    *memory = (struct memory){
        .devices = devices, .objects = objects, .lines = lines, .effects = allocate(catalog->functions.count)};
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

bool memory_is_complete(const struct memory *memory) {
    const struct objects *objects = memory->objects;
    return !memory->devices->memory_is_partial && !process_may_lack(objects->process, CALLS_MEMORY) &&
           !(objects->doubts && doubts_cover_allocations(objects->doubts, objects->event));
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
    range->holding->ranges--;
    release_if_unused(range->holding, cause);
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
    device->failed += !call->is_remnant;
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

static void allocate_memory(struct memory *memory, const struct arguments *arguments) {
    const struct call *call = arguments->call;
    struct allocation allocation = request_decode(memory->objects, arguments);
    bool by_handle = subject_is_handle(arguments->signature);
    if (call->failed && !call->carried)
        add_failure(memory, &allocation, call);
    if (call->failed || !allocation.address || !has_room(memory))
        return;
    /* Carried calls have no nesting, so the runtime's may repeat the driver's. Otherwise a free was missed. */
    struct range *old = by_handle ? NULL : find_range(memory, allocation.address, compare_starts);
    if (old && call->carried && old->holding->is_carried && old->holding->allocation.bytes == allocation.bytes)
        return;
    remove_range(memory, old, call);
    struct holding *holding = allocate(sizeof *holding);
    allocation.serial = ++memory->last_serial;
    *holding = (struct holding){allocation, memory, by_handle, 0, call->carried};
    memory->count++;
    if (by_handle) {
        release_handle(memory, allocation.address, true, call);
        map_put(&memory->handles, allocation.address, holding);
    } else {
        add_range(
            memory,
            (struct range){allocation.address, allocation.bytes > 0 ? (uint64_t)allocation.bytes : 0, holding, false},
            call);
    }
    /* What the size cap dropped has its own sums. */
    if (allocation.kind != ALLOCATION_PINNED && allocation.bytes > 0 && !call->carried)
        lines_cost(memory->lines, allocation.stack)->allocated_bytes += (uint64_t)allocation.bytes;
    usage_add(usage_of(memory, &allocation), &allocation, window_interval(memory->objects->process).start_ns);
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

static void reset_device(struct memory *memory, const struct arguments *arguments) {
    int64_t device = argument_integer(arguments, "dev", arguments->call->device);
    void *kept = NULL;
    while (memory->ranges) {
        struct range *range = *(struct range **)memory->ranges;
        if (!range->is_mapping && range->holding->allocation.device == device) {
            remove_range(memory, range, arguments->call);
        } else {
            tdelete(range, &memory->ranges, compare_starts);
            tsearch(range, &kept, compare_starts);
        }
    }
    memory->ranges = kept;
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
        reset_device(memory, &arguments);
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
    while (memory->ranges)
        remove_range(memory, *(struct range **)memory->ranges, NULL);
    map_free(&memory->handles, release_at_end);
    free(memory->effects);
    for (size_t i = 0; i < memory->devices->all.count; i++)
        usage_finish(&memory->devices->all.items[i]->usage, window_interval(process).end_ns);
    usage_finish(&memory->devices->pinned, window_interval(process).end_ns);
    memory->devices->memory_is_partial |=
        process_may_lack(process, CALLS_MEMORY) || process_lacks_dropped_work(process) || process->window.last_blocks ||
        (process->window.is_set && trace_file_retention(&process->file)->dropped_calls &&
         window_overlaps(process->window, dropped.start_ns, dropped.end_ns));
}
