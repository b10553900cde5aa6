#include "shim/cap/fold.h"

#include "common/events.h"
#include "shim/cap/ledger.h"
#include "shim/cap/series.h"
#include "shim/store/file.h"

enum {
    KEPT_FAILURES = 3
};

struct open_call {
    const struct function *function;
    uint64_t ticks, excused_ticks, id, serial;
    uint64_t site, shape, kernel_plus_one, bytes, maker;
    struct piece arguments, plan;
    bool has_origin, is_captured, is_paused;
};

/* Under file_lock, and too large for a small stack. */
static struct {
    struct block_origin state;
    uint64_t next_id, last_timed_call;
    bool is_paused;
    unsigned depth;
    struct open_call open[MAX_DEPTH];
    struct dropped_total *totals;
    struct retention *retention;
    void (*keep)(const struct survivor *call, struct retention *retention);
} fold;

static uint64_t take(const uint8_t **at, const struct event *event) {
    uint64_t number;
    varint_take(at, event->end, &number);
    return number;
}

static uint64_t traits_around(void) {
    uint64_t traits = 0;
    for (unsigned i = 0; i < fold.depth; i++)
        traits |= fold.open[i].function ? fold.open[i].function->traits : 0;
    return traits;
}

/* What the runtime or NCCL asks of the driver for an allocation or a free is part of that call. */
static bool is_passed_on(const struct function *function) {
    for (const struct open_call *around = fold.open; around < fold.open + fold.depth; around++)
        if (around->function && around->function->traits & function->traits & TRAIT_MEMORY &&
            around->function->role == function->role)
            return true;
    return false;
}

static struct work_key key_of(uint64_t kind, const struct open_call *call) {
    return (struct work_key){
        kind, call->function->id + 1, call->site, call->shape, 0, (uint32_t)(fold.state.device + 1), 0};
}

/* An unknown device is nearly always the first. */
static unsigned pool_of(uint64_t device_plus_one) {
    return device_plus_one < MEMORY_POOLS ? (unsigned)device_plus_one + !device_plus_one : MEMORY_POOLS;
}

/* It belongs to the outermost call of device work, and is counted once however it is passed on. */
static void add_launch(const struct open_call *call, uint64_t ticks) {
    const struct open_call *outermost = call;
    bool is_captured = call->is_captured;
    for (const struct open_call *around = &fold.open[fold.depth]; around-- > fold.open;) {
        outermost = around->function && around->function->traits & TRAITS_DEVICE_WORK ? around : outermost;
        is_captured |= around->is_captured;
    }
    struct work_key key = key_of(ACTIVITY_KERNEL, outermost);
    key.kernel_plus_one = call->kernel_plus_one;
    struct work_sums *sums = ledger_sums(key);
    sums->captured += is_captured;
    sums->count += !is_captured;
    series_add(SERIES_LAUNCHES, pool_of(key.device_plus_one), ticks, ticks, !is_captured);
}

/* Returns whether it is among the first of its kind. A quiet thread's block may come long after later ones. */
static bool add_failure(const struct open_call *call, uint64_t status) {
    struct work_sums *sums = ledger_sums(
        (struct work_key){.kind = WORK_FAILURES, .function_plus_one = call->function->id + 1, .status = status});
    sums->count++;
    if (fold.depth)
        return false;
    bool is_earliest = !sums->pieces || call->ticks < sums->ticks;
    sums->ticks = is_earliest ? call->ticks : sums->ticks;
    return sums->pieces++ < KEPT_FAILURES || is_earliest;
}

/* Returns whether the call is the first of its kind, which stays to show what that is. */
static bool add_call(const struct open_call *call, uint64_t result, uint64_t end_ticks) {
    const struct function *function = call->function;
    uint64_t ticks = end_ticks - call->ticks - call->excused_ticks, around = traits_around();
    bool failed = function_failed(function, result), is_first = false;
    struct dropped_total *total = &fold.totals[function->id];
    total->errors += failed;
    total->ticks += ticks;
    total->outermost_ticks += fold.depth ? 0 : ticks;
    if (call->has_origin && !is_passed_on(function)) {
        struct work_sums *sums = ledger_sums(key_of(WORK_CALLS, call));
        is_first = call->shape > SHAPE_OF_A_TRIAL && !sums->count && !failed;
        sums->count++;
        sums->errors += failed;
        sums->captured += call->is_captured;
        sums->ticks += fold.depth ? 0 : ticks;
        sums->bytes += call->bytes;
    }
    if (failed)
        is_first = add_failure(call, result);
    if (function->traits & TRAIT_LAUNCH && around & TRAIT_LAUNCH && !fold.open[fold.depth - 1].kernel_plus_one)
        fold.open[fold.depth - 1].kernel_plus_one = call->kernel_plus_one;
    if (function->traits & TRAIT_LAUNCH && !(around & TRAIT_LAUNCH) && !failed)
        add_launch(call, end_ticks);
    if (!fold.depth && function->traits & (TRAIT_WAIT | TRAIT_COPY))
        series_add(SERIES_WAIT_TICKS, pool_of((uint32_t)(fold.state.device + 1)), call->ticks, end_ticks, ticks);
    return is_first;
}

static void close_call(const struct event *event) {
    const struct open_call *call = &fold.open[--fold.depth];
    const struct function *function = call->function;
    if (event->tag != EVENT_RETURN || !function)
        return;
    const uint8_t *at = event->payload;
    uint64_t result = take(&at, event);
    bool is_exhibit = !call->is_paused && add_call(call, result, event->ticks),
         failed = function_failed(function, result);
    bool changes_state = function->role != ROLE_NONE || function->resets_device;
    if (!is_exhibit && (!changes_state || !function_succeeded(function, result) || is_passed_on(function)))
        return;
    bool makes_memory = function->role == ROLE_CREATE && function->traits & (TRAIT_MEMORY | TRAIT_MAPS);

    uint8_t context[7 * VARINT_MAX], *end = context;
    if (is_exhibit || (call->site && function->traits & TRAIT_MEMORY))
        end = varint_put(varint_put(varint_put(end, call->site), call->shape), call->id);
    if (failed)
        end = varint_put(varint_put(varint_put(end, fold.state.lane + 1), call->serial), event->ticks - call->ticks);
    /* An address can be reused as soon as its destruction has begun, and is known only when its creation ends. */
    fold.keep(&(struct survivor){.ticks = function->role == ROLE_DESTROY || is_exhibit ? call->ticks : event->ticks,
                                 .function = function,
                                 .tid = fold.state.tid,
                                 .lane = (uint16_t)fold.state.lane,
                                 .device = fold.state.device,
                                 .arguments = call->arguments,
                                 .result = {event->payload, (size_t)(event->end - event->payload)},
                                 .plan = call->plan,
                                 .context = {context, (size_t)(end - context)},
                                 .maker = makes_memory ? call->id : call->maker,
                                 .reason = failed       ? SURVIVES_AS_FAILURE
                                           : is_exhibit ? SURVIVES_AS_EXHIBIT
                                                        : SURVIVES_AS_STATE},
              fold.retention);
}

static uint64_t ticks_in(uint64_t ns) {
    struct clock_pair start = trace_header->start, latest = trace_header->latest;
    return (uint64_t)((double)ns * (double)(latest.ticks - start.ticks) /
                      (double)(latest.monotonic_ns - start.monotonic_ns + 1));
}

static void add_activity(const struct event *event) {
    uint64_t numbers[sizeof(struct activity_event) / sizeof(uint64_t)];
    const uint8_t *at = event->payload;
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        numbers[i] = take(&at, event);
    struct activity_event activity;
    memcpy(&activity, numbers, sizeof activity);

    struct work_key key = {
        activity.kind, activity.function_plus_one, activity.site, activity.shape, 0, activity.device_plus_one, 0};
    if (activity.seen == LAUNCH_SEEN_UNNAMED && activity.kernel_plus_one)
        ledger_sums(key)->count--;
    key.kernel_plus_one = activity.kernel_plus_one;
    struct work_sums *sums = ledger_sums(key);
    sums->count += activity.seen == LAUNCH_UNSEEN || (activity.seen == LAUNCH_SEEN_UNNAMED && activity.kernel_plus_one);
    sums->pieces++;
    uint64_t call = activity.serial * MAX_LANES + activity.lane_plus_one;
    sums->timed_calls += call != fold.last_timed_call;
    fold.last_timed_call = call;
    sums->device_ns += activity.nanoseconds;
    sums->longest_ns = activity.nanoseconds > sums->longest_ns ? activity.nanoseconds : sums->longest_ns;
    sums->source = activity.source > sums->source ? activity.source : sums->source;

    uint64_t length = ticks_in(activity.nanoseconds),
             start = activity.start_ticks ? activity.start_ticks : event->ticks - length;
    series_add(SERIES_BUSY_NS, pool_of(activity.device_plus_one), start, start + length, activity.nanoseconds);
    if (activity.seen == LAUNCH_UNSEEN)
        series_add(SERIES_LAUNCHES, pool_of(activity.device_plus_one), start, start, 1);
}

static void open_call(uint64_t function, uint64_t ticks, uint64_t serial, uint64_t id, const uint8_t *at,
                      const struct event *event) {
    if (fold.depth < MAX_DEPTH)
        fold.open[fold.depth++] = (struct open_call){.function = function_by_id(function),
                                                     .ticks = ticks,
                                                     .id = id,
                                                     .serial = serial,
                                                     .arguments = {at, (size_t)(event->end - at)},
                                                     .is_paused = fold.is_paused};
}

static void add_detail(struct open_call *call, const struct event *event) {
    const uint8_t *at = event->payload;
    if (event->tag == EVENT_PLAN) {
        call->plan = (struct piece){at, (size_t)(event->end - at)};
    } else if (event->tag == EVENT_ORIGIN) {
        call->site = take(&at, event);
        call->shape = take(&at, event);
        call->has_origin = true;
    } else if (event->tag == EVENT_KERNEL) {
        call->kernel_plus_one = take(&at, event) + 1;
    } else if (event->tag == EVENT_CAPTURED) {
        call->is_captured = true;
    } else if (event->tag == EVENT_ALLOCATED) {
        while (call > fold.open && !call->has_origin)
            call--;
        call->bytes += take(&at, event);
    } else if (event->tag == EVENT_FREED) {
        call->maker = take(&at, event);
    } else if (event->tag == EVENT_UPKEEP) {
        for (uint64_t ticks = take(&at, event); call >= fold.open; call--)
            call->excused_ticks += ticks;
    }
}

static void add_event(const struct event *event) {
    const uint8_t *at = event->payload;
    if (event->tag >= EVENT_CALL) {
        fold.totals[(event->tag - EVENT_CALL) % MAX_FUNCTIONS].calls += !fold.is_paused;
        fold.retention->dropped_calls += !fold.is_paused;
        open_call(event->tag - EVENT_CALL, event->ticks, fold.state.serial++, fold.next_id++, at, event);
    } else if (event->tag == EVENT_RESUMED) {
        uint64_t function = take(&at, event), ticks = take(&at, event), serial = take(&at, event),
                 id = take(&at, event);
        open_call(function, ticks, serial, id, at, event);
    } else if (event->tag == EVENT_ACTIVITY) {
        add_activity(event);
    } else if (event->tag == EVENT_HOST) {
        struct work_sums *sums = ledger_sums((struct work_key){.kind = WORK_HOST, .site = take(&at, event)});
        sums->count++;
        sums->ticks += take(&at, event);
    } else if (event->tag == EVENT_IDS) {
        fold.next_id = take(&at, event);
    } else if (event->tag == EVENT_PAUSED) {
        fold.is_paused = take(&at, event);
    } else if (event->tag == EVENT_DEVICE) {
        fold.state.device = (int32_t)take(&at, event) - 1;
    } else if (event->tag == EVENT_THREAD) {
        fold.state.tid = (uint32_t)take(&at, event);
        fold.state.device = -1;
        fold.depth = 0;
    } else if (fold.depth && (event->tag == EVENT_RETURN || event->tag == EVENT_UNWOUND)) {
        close_call(event);
    } else if (fold.depth) {
        add_detail(&fold.open[fold.depth - 1], event);
    }
}

void fold_block(const struct block_header *block, const uint8_t *body, struct dropped_total *totals,
                struct retention *retention, void (*keep)(const struct survivor *call, struct retention *retention)) {
    fold.state = block->origin;
    fold.depth = 0;
    fold.is_paused = false;
    fold.totals = totals;
    fold.retention = retention;
    fold.keep = keep;
    const uint8_t *times = (const uint8_t *)(block + 1) + block->stored_size;
    struct event_cursor cursor = events_open(body, block->body_size, times, block->times_size, block->origin.ticks);
    for (struct event event; events_next(&cursor, &event);)
        add_event(&event);
    if (!retention->dropped_from_ticks || block->origin.ticks < retention->dropped_from_ticks)
        retention->dropped_from_ticks = block->origin.ticks;
    if (cursor.ticks > retention->dropped_until_ticks)
        retention->dropped_until_ticks = cursor.ticks;
}
