#include "shim/record/lane.h"

#include "common/events.h"
#include "shim/base/lock.h"
#include "shim/base/pages.h"
#include "shim/process/host_memory.h"
#include "shim/process/trace.h"
#include "shim/record/progress.h"
#include "shim/store/file.h"
#include "shim/store/log.h"
#include "shim/store/outbox.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MOST_RESUMED_BYTES = 16 << 10,
    MOST_CALLS_IN_A_BLOCK = SLOT_SIZE / (sizeof(struct event_header) + 1),
};

static struct lock lanes_lock;
static struct lane *idle, *all;

static uint64_t ids_taken, flushed_calls;

/* Each block has a range of ids. What is left of it goes back if it can, so that one thread's ids have no gaps. */
static void take_ids(struct lane *lane) {
    uint64_t end = lane->first_id - 1 + MOST_CALLS_IN_A_BLOCK, used = lane->slot->serial - lane->slot->origin.serial;
    if (lane->first_id &&
        __atomic_compare_exchange_n(&ids_taken, &end, end + used, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        lane->first_id += used;
    else
        lane->first_id = FETCH_ADD(ids_taken, MOST_CALLS_IN_A_BLOCK) + 1;
    lane->id_lead = lane->first_id - lane->slot->serial;
}

static void put_number(struct lane *lane, enum event_tag tag, uint64_t number) {
    lane_commit(lane, tag, varint_put(lane_payload(lane), number), lane->ticks);
}

static void start_block(struct lane *lane) {
    struct lane_slot *slot = lane->slot;
    take_ids(lane);
    STORE(slot->committed, 0);
    slot->origin.ticks = lane->ticks;
    slot->origin.serial = slot->serial;
    slot->origin.tid = lane->tid;
    slot->origin.device = lane->device;
    lane->is_closed = false;
    lane->next = slot->bytes;
    lane->next_time = slot->bytes + sizeof slot->bytes;
}

static struct lane *create(void) {
    static bool warned;
    struct lane *lane = pages_map(sizeof *lane);
    if (!lane || !(lane->slot = log_add_lane())) {
        pages_unmap(lane, sizeof *lane);
        if (log_has_all_lanes() && !file_has_own_descriptors() && !EXCHANGE(warned, true))
            trace_warning(
                "GPUTRACE_MAX_SIZE or the disk has no room for more threads: calls of further ones are not recorded");
        return NULL;
    }
    trace_warn_of_full_folder();
    lane->ticks = clock_ticks();
    lane->next_position = LATEST_SIZE;
    lane->device = -1;
    lane->tid = (uint32_t)syscall(SYS_gettid);
    start_block(lane);
    put_number(lane, EVENT_IDS, lane->first_id);

    lock_take(&lanes_lock);
    lane->next_of_all = all;
    STORE(all, lane);
    lock_release(&lanes_lock);
    return lane;
}

static struct lane *take_idle(void) {
    lock_take(&lanes_lock);
    struct lane *lane = idle;
    if (lane)
        idle = lane->next_idle;
    lock_release(&lanes_lock);
    return lane;
}

struct lane *lane_take(void) {
    if (!trace_open())
        return NULL;
    struct lane *lane = take_idle();
    if (!lane)
        return create();
    uint64_t tid = (uint64_t)syscall(SYS_gettid);
    if (!lane_has_room(lane, VARINT_MAX) && !lane_flush(lane)) {
        lane_give_back(lane);
        return NULL;
    }
    lane_event(lane, EVENT_THREAD, &tid, 1, (struct span){0});
    lane->tid = (uint32_t)tid;
    lane->device = -1;
    return lane;
}

void lane_give_back(struct lane *lane) {
    lane_unwind(lane, 0);
    lock_take(&lanes_lock);
    lane->next_idle = idle;
    idle = lane;
    lock_release(&lanes_lock);
}

void lane_complete_repeats(struct lane *lane) {
    for (struct open_call *call = lane->open; call < lane->open + lane->depth && call->position; call++) {
        const struct latest_call *latest = lane_latest_at(lane, call->position);
        call->arguments = call->arguments_end = (const uint8_t *)(latest + 1);
        if (lane_has_latest(lane, call->position))
            call->arguments_end += latest->arguments_size % LARGEST_LATEST;
        if (call->serial >= lane->slot->origin.serial)
            call->id = call->serial + lane->id_lead;
    }
}

/* So that the block can be read alone. */
static void restate_open_calls(struct lane *lane) {
    uint8_t *saved = lane->packed.block_bytes, *at = saved;
    for (unsigned i = 0; i < lane->depth; i++) {
        struct open_call *call = &lane->open[i];
        size_t size = (size_t)(call->arguments_end - call->arguments);
        if ((size_t)(at - saved) + size > MOST_RESUMED_BYTES)
            size = 0;
        call->arguments = memcpy(at, call->arguments, size);
        call->arguments_end = at += size;
    }
    put_number(lane, EVENT_IDS, lane->first_id);
    if (lane->is_paused)
        put_number(lane, EVENT_PAUSED, true);
    for (unsigned i = 0; i < lane->depth; i++) {
        struct open_call *call = &lane->open[i];
        size_t size = (size_t)(call->arguments_end - call->arguments);
        at = varint_put(varint_put(varint_put(lane_payload(lane), call->function->id), call->ticks), call->serial);
        at = varint_put(at, call->id);
        call->arguments = memcpy(at, call->arguments, size);
        call->arguments_end = at + size;
        lane_commit(lane, EVENT_RESUMED, at + size, lane->ticks);
        if (call->kind)
            put_number(lane, EVENT_KIND, 2 * (uint64_t)call->kind->header.number + call->marks.is_untimed);
        else if (call->site)
            put_number(lane, EVENT_SITE, call->site);
    }
}

bool lane_flush(struct lane *lane) {
    struct lane_slot *slot = lane->slot;
    if (file_has_stopped()) {
        file_tell_why_stopped();
        return false;
    }
    uint64_t started = clock_ticks();
    int saved_errno = errno;
    uint64_t span = ((lane->ticks - slot->origin.ticks) >> SPAN_SHIFT) + 1;
    slot->origin.span = span < UINT32_MAX ? (uint32_t)span : UINT32_MAX;
    lane_complete_repeats(lane);
    bool logged = outbox_take(slot) || (outbox_drain() && log_append_lane(slot, &lane->packed));
    if (logged) {
        FETCH_ADD(flushed_calls, slot->serial - slot->origin.serial);
        progress_note_if_due();
        /* Empty first: with the new sequence, the old events would no longer look like a duplicate. */
        start_block(lane);
        STORE(slot->origin.sequence, slot->origin.sequence + 1);
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        restate_open_calls(lane);
        trace_warn_of_full_folder();
        if (lane->depth && !lane->is_clock_held)
            lane_excuse(lane, started);
    }
    errno = saved_errno;
    return logged;
}

void lanes_flush_idle(void) {
    struct lane *flushed = NULL;
    for (struct lane *lane; (lane = take_idle()); flushed = lane) {
        lane_flush(lane);
        lane->next_idle = flushed;
    }
    for (struct lane *next; flushed; flushed = next) {
        next = flushed->next_idle;
        lane_give_back(flushed);
    }
}

uint64_t lane_calls_so_far(const struct lane *lane) {
    return __atomic_load_n(&flushed_calls, __ATOMIC_RELAXED) + lane->slot->serial - lane->slot->origin.serial;
}

/* A block can start at any event that no call is open at, given the state of the lane there. */
struct excerpt {
    struct event_cursor events;
    struct block_origin origin;
};

static struct excerpt find_outermost_call(const struct lane *lane) {
    const struct lane_slot *slot = lane->slot;
    const uint8_t *end = slot->bytes + sizeof slot->bytes;
    struct excerpt start = {events_open(slot->bytes, (size_t)(lane->next - slot->bytes), lane->next_time,
                                        (size_t)(end - lane->next_time), slot->origin.ticks),
                            slot->origin};
    struct excerpt at = start;
    struct event event;
    for (struct event_cursor next = at.events; events_next(&next, &event); at.events = next) {
        uint64_t number = 0;
        if (event.tag >= EVENT_REPEAT && at.origin.serial == lane->open[0].serial)
            return at;
        varint_take(&event.payload, event.end, &number);
        at.origin.serial += event.tag >= EVENT_REPEAT;
        at.origin.ticks = next.ticks;
        at.origin.tid = lane->tid;
        at.origin.device = event.tag == EVENT_DEVICE   ? (int)number - 1
                           : event.tag == EVENT_THREAD ? -1
                                                       : at.origin.device;
    }
    return start;
}

void lane_keep_excerpt(struct lane *lane) {
    enum {
        LARGEST_EXCERPT = 24 << 10
    };
    struct excerpt excerpt = find_outermost_call(lane);
    size_t size = (size_t)(lane->next - excerpt.events.next),
           times_size = (size_t)(excerpt.events.next_time - lane->next_time);
    bool has_room = log_notes_percent() < lane->excerpt_percent;
    lane->excerpt_percent = 0;
    if (!has_room || size + times_size > LARGEST_EXCERPT)
        return;
    /* It starts with its ids, as every block does, and so with one more time. */
    uint8_t *body = lane->packed.block_bytes + SLOT_SIZE / 2;
    uint8_t *at = varint_put(body + sizeof(struct event_header), excerpt.origin.serial + lane->id_lead);
    struct event_header ids = {EVENT_IDS, (uint16_t)(at - body - sizeof ids)};
    memcpy(body, &ids, sizeof ids);
    uint8_t *times = mempcpy(at, excerpt.events.next, size);
    *(uint8_t *)mempcpy(times, lane->next_time, times_size) = 1;
    lane->packed.block.kind = BLOCK_EVENTS;
    lane->packed.block.origin = excerpt.origin;
    lane->packed.block.calls = (uint32_t)(lane->slot->serial - excerpt.origin.serial);
    int saved_errno = errno;
    block_pack(&lane->packed.block, body, (size_t)(times - body), times, times_size + 1, lane->packed.compressor);
    log_append_note(&lane->packed.block, false);
    errno = saved_errno;
}

void lanes_after_fork(void) {
    for (struct lane *next; all; all = next) {
        next = all->next_of_all;
        pages_unmap(all, sizeof *all);
    }
    idle = NULL;
    ids_taken = flushed_calls = 0;
    progress_after_fork();
}

/* A killed process has no last word, so the clocks are paired again every few milliseconds. */
RARELY_CALLED void lane_do_upkeep(struct lane *lane) {
    int saved_errno = errno;
    struct clock_pair now = clock_read_pair();
    lane->slot->latest = now;
    host_memory_sample(now.monotonic_ns);
    lane->upkeep_ticks = clock_ticks();
    errno = saved_errno;
}

bool lane_event(struct lane *lane, enum event_tag tag, const uint64_t *numbers, size_t count, struct span text) {
    if (!lane_has_room(lane, count * VARINT_MAX + text.length) && !lane_flush(lane)) {
        lane->is_closed = true;
        return false;
    }
    uint8_t *at = lane_payload(lane);
    for (size_t i = 0; i < count; i++)
        at = varint_put(at, numbers[i]);
    if (text.length)
        at = mempcpy(at, text.text, text.length);
    lane_commit(lane, tag, at, lane->is_clock_held ? lane->ticks : clock_ticks());
    return true;
}

void lane_excuse(struct lane *lane, uint64_t since_ticks) {
    uint64_t now = clock_ticks();
    since_ticks = since_ticks > lane->excused_until ? since_ticks : lane->excused_until;
    if (now <= since_ticks || !lane_has_room(lane, VARINT_MAX))
        return;
    lane->excused_until = now;
    for (unsigned i = 0; i < lane->depth; i++)
        lane->open[i].excused += now - (since_ticks > lane->open[i].ticks ? since_ticks : lane->open[i].ticks);
    lane_commit(lane, EVENT_UPKEEP, varint_put(lane_payload(lane), now - since_ticks), now);
}

void lane_set_paused(struct lane *lane, bool paused) {
    if (lane_event(lane, EVENT_PAUSED, &(uint64_t){paused}, 1, (struct span){0}))
        lane->is_paused = paused;
}

void lane_set_device(struct lane *lane, int device) {
    if (lane->device == device)
        return;
    lane_event(lane, EVENT_DEVICE, &(uint64_t){(uint32_t)(device + 1)}, 1, (struct span){0});
    lane->device = device;
}

void lane_unwind(struct lane *lane, unsigned depth) {
    for (; lane->depth > depth; lane->depth--)
        if (!lane_event(lane, EVENT_UNWOUND, NULL, 0, (struct span){0}))
            lane_commit(lane, EVENT_UNWOUND, lane_payload(lane), clock_ticks());
}
