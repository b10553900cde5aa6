#include "shim/store/outbox.h"

#include "shim/base/guest.h"
#include "shim/base/lock.h"
#include "shim/base/waiting.h"
#include "shim/store/file.h"
#include "shim/store/log.h"

#include <string.h>

static struct lock take_lock, drain_lock;
static struct {
    bool is_open;
    uint32_t taken, written;
    struct lane_slot *places[OUTBOX_PLACES];
} outbox;

/* Under drain_lock. */
static struct packed_lane packed;

bool outbox_open(void) {
    bool has_own = file_use_own_descriptors();
    STORE(outbox.is_open, has_own);
    return has_own;
}

bool outbox_serve(uint64_t milliseconds) {
    /* Not `written`: what could not be written waits for the next lane. */
    static uint32_t seen;
    wait_while(&outbox.taken, seen, milliseconds);
    if (seen == LOAD(outbox.taken))
        return false;
    seen = LOAD(outbox.taken);
    outbox_drain();
    return true;
}

/* In the order that a reader of the running process relies on. */
static void copy_events(struct lane_slot *to, const struct lane_slot *from) {
    uint32_t body_size = (uint32_t)from->committed, times_size = (uint32_t)(from->committed >> 32);
    size_t times_start = sizeof from->bytes - times_size;
    to->origin = from->origin;
    to->serial = from->serial;
    __atomic_thread_fence(__ATOMIC_RELEASE);
    memcpy(to->bytes, from->bytes, body_size);
    memcpy(to->bytes + times_start, from->bytes + times_start, times_size);
    STORE(to->committed, from->committed);
}

static struct lane_slot *free_place(void) {
    if (!LOAD(outbox.is_open) || outbox.taken - LOAD(outbox.written) == OUTBOX_PLACES)
        return NULL;
    struct lane_slot **place = &outbox.places[outbox.taken % OUTBOX_PLACES];
    if (!*place)
        *place = log_add_outbox_place();
    return *place;
}

bool outbox_take(const struct lane_slot *slot) {
    if (!LOAD(outbox.is_open))
        return false;
    lock_take(&take_lock);
    struct lane_slot *place = free_place();
    if (place) {
        copy_events(place, slot);
        STORE(outbox.taken, outbox.taken + 1);
    }
    lock_release(&take_lock);
    if (place)
        wake_waiters(&outbox.taken);
    return place != NULL;
}

static bool has_written(uint32_t count) {
    return (int32_t)(LOAD(outbox.written) - count) >= 0;
}

static bool write_oldest(void) {
    struct lane_slot *place = outbox.places[outbox.written % OUTBOX_PLACES];
    if (!log_append_lane(place, &packed))
        return false;
    STORE(place->committed, 0);
    STORE(outbox.written, outbox.written + 1);
    return true;
}

bool outbox_drain(void) {
    uint32_t taken = LOAD(outbox.taken);
    if (has_written(taken))
        return true;
    lock_take(&drain_lock);
    while (!has_written(taken) && write_oldest())
        continue;
    lock_release(&drain_lock);
    return has_written(taken);
}

void outbox_close(void) {
    STORE(outbox.is_open, false);
    outbox_drain();
}

void outbox_after_fork(void) {
    memset(&outbox, 0, sizeof outbox);
}
