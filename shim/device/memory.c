#include "shim/device/memory.h"

#include "shim/base/text.h"
#include "shim/device/allocation_rows.h"
#include "shim/device/driver.h"
#include "shim/device/holdings.h"
#include "shim/device/sides.h"
#include "shim/device/state.h"
#include "shim/record/kinds.h"
#include "shim/record/progress.h"
#include "shim/store/file.h"

enum {
    PINNED_POOL = 0,
    LOCATION_DEVICE = 1,
    LAST_HOST_LOCATION = 4
};

/* Keeps handles apart from addresses. */
static const uint64_t handle_mark = 1ULL << 63;

static struct lock lock;
static struct lane *lane_at_work; /* of the call that holds the lock, or NULL */

static void lock_for(const struct call *call) {
    lock_take(&lock);
    lane_at_work = call->lane;
}

static void change(const struct holding *holding, int sign) {
    struct memory_figures *figures = &trace_header->memory[holding->pool];
    figures->live_bytes += (uint64_t)sign * holding->bytes;
    figures->live_allocations += (uint64_t)sign;
    if (figures->live_bytes > figures->peak_bytes) {
        figures->peak_bytes = figures->live_bytes;
        figures->peak_ticks = clock_ticks();
    }
    progress_see_memory(holding->pool, figures->live_bytes);
    enum copy_side side = holding->pool == PINNED_POOL ? SIDE_PINNED : SIDE_DEVICE;
    if (sign < 0)
        sides_remove(side, holding->key);
    else if (!(holding->key & handle_mark))
        sides_add(side, holding->key, holding->bytes);
}

static struct holding with_true_pool(struct holding holding) {
    const struct holding *behind = holding.mapped ? holdings_find(holding.mapped) : NULL;
    holding.pool = behind ? behind->pool : holding.pool;
    return holding;
}

static void release(uint64_t key) {
    struct holding *holding = holdings_find(key);
    if (!holding || --holding->references)
        return;
    if (!(key & handle_mark))
        history_add_freed(with_true_pool(*holding), lane_at_work);
    uint64_t mapped = holding->mapped;
    if (mapped)
        sides_remove(SIDE_DEVICE, key);
    else
        change(holding, -1);
    allocation_row_end(holding, lane_at_work);
    holdings_remove(holding);
    if (mapped)
        release(mapped);
}

static void hold(struct holding holding) {
    /* Its free was not seen. */
    while (holdings_find(holding.key))
        release(holding.key);
    if (holding.pool >= MEMORY_POOLS || !holdings_add(holding)) {
        trace_header->untracked_memory = true;
        return;
    }
    allocation_row_begin(holdings_find(holding.key));
    if (holding.mapped)
        sides_add(SIDE_DEVICE, holding.key, holding.bytes);
    else
        change(&holding, 1);
}

static int find_parameter(const struct call *call, const char *names) {
    for (int i = 0; i < call->function->parameter_count; i++)
        if (globs_match(names, ' ', call->function->signature->parameters[i].name))
            return i;
    return NO_PARAMETER;
}

static uint64_t number_named(const struct call *call, const char *names) {
    int parameter = find_parameter(call, names);
    if (parameter == NO_PARAMETER)
        return 0;
    return call->function->outputs >> parameter & 1 ? call_number_at(call, parameter) : call_argument(call, parameter);
}

static uint64_t field_of(const struct call *call, int parameter, const char *field, size_t size) {
    struct place place = call->function->captures[parameter].place;
    bool is_in_frame = call->function->signature->parameters[parameter].access == ACCESS_COPY && !place.indirect;
    const char *whole = is_in_frame ? (const char *)call->frame + place.offset : call_pointer(call, parameter);
    int offset = function_field_offset(call->function, parameter, field);
    uint64_t value = 0;
    return offset >= 0 && peek(&call->thread->readable, &value, whole + offset, size) ? value : 0;
}

/* 0 for an array, whose size no call gives. */
static uint64_t size_of(const struct call *call) {
    int pitched = find_parameter(call, "pitchedDevPtr"), extent = find_parameter(call, "extent");
    if (pitched != NO_PARAMETER && extent != NO_PARAMETER)
        return field_of(call, pitched, "pitch", 8) * field_of(call, extent, "height", 8) *
               field_of(call, extent, "depth", 8);
    if (find_parameter(call, "pitch pPitch") != NO_PARAMETER)
        return number_named(call, "pitch pPitch") * number_named(call, "height Height");
    return number_named(call, "size bytesize");
}

/* A stream-ordered allocation lies on its stream's device. */
static int device_of(const struct call *call) {
    void *context = NULL, *current = NULL;
    void *stream =
        call->function->stream_parameter == NO_PARAMETER ? NULL : call_pointer(call, call->function->stream_parameter);
    int device = call->thread->lane ? call->thread->lane->device : -1;
    if ((uintptr_t)stream > 2 && driver_is_usable() && DRIVER(cuStreamGetCtx, stream, &context) == 0 &&
        DRIVER(cuCtxGetCurrent, &current) == 0 && context != current)
        device = driver_device_of_context(context);
    return device > 0 ? device : 0;
}

static uint32_t pool_of(const struct call *call) {
    int properties = find_parameter(call, "prop");
    uint64_t location = properties == NO_PARAMETER ? 0 : field_of(call, properties, "location.type", 4);
    if (location == LOCATION_DEVICE)
        return 1 + (uint32_t)field_of(call, properties, "location.id", 4);
    if ((location && location <= LAST_HOST_LOCATION) ||
        glob_matches(span_of("*Host*"), call->function->signature->name))
        return PINNED_POOL;
    return 1 + (uint32_t)device_of(call);
}

static uint64_t key_of_subject(const struct call *call) {
    int subject = call->function->subject;
    uint64_t value =
        call->function->outputs >> subject & 1 ? call_number_at(call, subject) : call_argument(call, subject);
    return value && call->function->captures[subject].element.is_handle ? value | handle_mark : value;
}

static struct holding made_by(const struct call *call, struct holding holding) {
    const struct open_call *open = call->lane ? call_in_lane(call) : NULL;
    holding.references = 1;
    holding.call_id = open ? open->id : 0;
    holding.ticks = open ? open->ticks : clock_ticks();
    holding.site = open ? open->site : 0;
    holding.function_plus_one = (uint16_t)(open ? call->function->id + 1 : 0);
    return holding;
}

/* Memory is free for others as soon as its release has begun. */
static void before(const struct call *call) {
    struct device_state *state = device_state(call->thread);
    bool is_nested = (uintptr_t)state->memory_frame > (uintptr_t)call->frame;
    if (is_nested && state->memory_function->role == call->function->role &&
        !((state->memory_function->traits ^ call->function->traits) & TRAIT_MEMORY))
        return;
    if (!is_nested) {
        state->memory_frame = call->frame;
        state->memory_function = call->function;
    }
    call->frame->observer_state = true;
    state->released = (struct holding){0};
    if (!call_does(call, TRAIT_MEMORY) || call->function->role != ROLE_DESTROY)
        return;
    lock_for(call);
    const struct holding *holding = holdings_find(key_of_subject(call));
    if (holding && !holding->mapped) {
        state->released = *holding;
        release(holding->key);
    }
    lock_release(&lock);
}

static void undo_release(struct holding released) {
    struct holding *left = holdings_find(released.key);
    if (left)
        left->references++;
    else
        hold(released);
}

/* One call may cover several mappings that lie side by side. */
static void unmap(uint64_t start, uint64_t size) {
    const struct holding *mapping;
    for (uint64_t at = start; at - start < size && (mapping = holdings_find(at)) && mapping->mapped;) {
        at += mapping->bytes;
        release(mapping->key);
    }
}

static bool take_if_on_device(const struct holding *holding, void *pool) {
    bool is_taken = holding->pool == *(uint32_t *)pool && !holding->mapped && !(holding->key & handle_mark);
    if (is_taken) {
        change(holding, -1);
        allocation_row_end(holding, lane_at_work);
        history_add_freed(*holding, lane_at_work);
    }
    return is_taken;
}

static void follow_virtual_memory(const struct call *call) {
    uint64_t address = number_named(call, "ptr"), size = number_named(call, "size"),
             key = number_named(call, "handle") | handle_mark;
    struct holding *memory = holdings_find(key);
    if (call_does(call, TRAIT_UNMAPS))
        unmap(address, size);
    else if (memory)
        memory->references++;
    if (memory && call_does(call, TRAIT_MAPS) && address)
        hold(made_by(call, (struct holding){.key = address, .bytes = size, .mapped = key, .sort = HOLDING_MAPPING}));
}

static void allocate(const struct call *call) {
    struct holding holding =
        made_by(call, (struct holding){.key = key_of_subject(call), .bytes = size_of(call), .pool = pool_of(call)});
    if (!holding.key)
        return;
    if (call->function->stream_parameter != NO_PARAMETER)
        holding.sort = HOLDING_POOLED;
    else if (glob_matches(span_of("*Managed"), call->function->signature->name))
        holding.sort = HOLDING_MANAGED;
    lock_for(call);
    hold(holding);
    if (holding.pool < MEMORY_POOLS)
        trace_header->memory[holding.pool].allocations++;
    lock_release(&lock);
    if (call->lane && call_in_lane(call)->kind && holding.pool != PINNED_POOL)
        kind_add(&call_in_lane(call)->kind->bytes, holding.bytes);
}

static void after(const struct call *call) {
    struct device_state *state = device_state(call->thread);
    if (!call->frame->observer_state)
        return;
    if (state->memory_frame == call->frame)
        state->memory_frame = NULL;
    if (call_does(call, TRAIT_MEMORY) && call->function->role == ROLE_CREATE) {
        if (!call->result)
            allocate(call);
        return;
    }
    bool resets = call_does(call, TRAIT_RESETS_DEVICE);
    uint32_t pool =
        !resets ? 0 : 1 + (uint32_t)(call->function->parameter_count ? (int)call_argument(call, 0) : device_of(call));
    lock_for(call);
    if (call->result && state->released.key)
        undo_release(state->released);
    else if (!call->result && resets)
        holdings_take_all(take_if_on_device, &pool);
    else if (!call->result && !call_does(call, TRAIT_MEMORY))
        follow_virtual_memory(call);
    lock_release(&lock);
}

const struct observer memory_observer = {
    .traits = TRAIT_MEMORY | TRAIT_MAPS | TRAIT_UNMAPS | TRAIT_RETAINS | TRAIT_RESETS_DEVICE,
    .essential = true,
    .before = before,
    .after = after,
};

struct whereabouts memory_find(uint64_t address, uint64_t ticks) {
    struct whereabouts found = {0};
    lock_take(&lock);
    uint64_t start = sides_start_of(address);
    const struct holding *live = start ? holdings_find(start) : NULL;
    const struct freed_memory *freed = live && live->ticks <= ticks ? NULL : history_find_freed(address, ticks);
    if (freed && freed->ticks <= ticks)
        found = (struct whereabouts){*freed, true, live != NULL};
    else if (freed)
        found.last.holding = freed->holding;
    else if (live)
        found.last.holding = with_true_pool(*live);
    lock_release(&lock);
    return found;
}

void memory_after_fork(void) {
    history_after_fork();
    holdings_after_fork();
    allocation_rows_after_fork();
    sides_after_fork();
}
