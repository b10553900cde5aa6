#include "shim/store/table.h"

#include "shim/base/clock.h"
#include "shim/store/file.h"
#include "shim/store/log.h"

#include <errno.h>
#include <string.h>

enum {
    SHARE_OF_THE_CAP = 6,
    RETRY_MS = 10,
    FEWEST_SLOTS = 4,
    MOST_USUAL_SLOTS = 1024,
    MOST_SLOTS = 2 * MOST_USUAL_SLOTS,
    MOST_USUAL_KEYS = 360000, /* small rows could fill the map first, and would then be added again at every call */
};

struct map table_rows;

static struct {
    uint32_t slot_count, used, row_count, key_count; /* `used` is of the last slot */
    uint64_t bytes, retry_ns;
    char *slots[MOST_SLOTS];
} table;

uint64_t table_capacity(void) {
    uint64_t slots = file_known_slot_limit() / SHARE_OF_THE_CAP;
    return (slots < FEWEST_SLOTS ? FEWEST_SLOTS : slots < MOST_USUAL_SLOTS ? slots : MOST_USUAL_SLOTS) * SLOT_SIZE;
}

bool table_has_room(enum table_claim claim) {
    return LOAD(table.bytes) < table_capacity() / 16 * claim &&
           (claim == CLAIM_FUNCTION || LOAD(table.key_count) < MOST_USUAL_KEYS);
}

static bool add_slot(void) {
    if (table.slot_count == MOST_SLOTS || clock_monotonic_ns() < table.retry_ns)
        return false;
    char *slot = log_add_table_slot(table.slot_count);
    if (!slot) {
        table.retry_ns = clock_monotonic_ns() + RETRY_MS * NS_PER_MS;
        return false;
    }
    table.slots[table.slot_count] = slot;
    table.used = sizeof(struct slot_header);
    STORE(table.slot_count, table.slot_count + 1);
    return true;
}

static struct row_header *append(const struct row_header *row) {
    uint16_t size = (uint16_t)((row->size + 7) & ~7);
    if ((!table.slot_count || table.used + size > SLOT_SIZE) && !add_slot())
        return NULL;
    struct row_header *added = (struct row_header *)(table.slots[table.slot_count - 1] + table.used);
    memcpy(added + 1, row + 1, row->size - sizeof *row);
    added->sort = row->sort;
    added->number = ++table.row_count;
    STORE(added->size, size);
    table.used += size;
    STORE(table.bytes, table.bytes + size);
    return added;
}

void *table_add(uint64_t key, const struct row_header *row, enum table_claim claim) {
    if (!table_has_room(claim) || file_has_stopped())
        return NULL;
    int saved_errno = errno;
    lock_take(&table_rows.lock);
    struct row_header *added = table_find(key);
    if (!added && (added = append(row))) {
        map_put_locked(&table_rows, key, (uintptr_t)added);
        STORE(table.key_count, table.key_count + (key != 0));
    }
    lock_release(&table_rows.lock);
    errno = saved_errno;
    return added;
}

struct row_header *table_next(struct table_walk *walk) {
    for (; walk->slot < LOAD(table.slot_count); walk->slot++, walk->offset = 0) {
        size_t start = sizeof(struct slot_header) + walk->offset;
        struct row_header *row = (struct row_header *)(table.slots[walk->slot] + start);
        uint16_t size = start + sizeof *row <= SLOT_SIZE ? LOAD(row->size) : 0;
        if (size >= sizeof *row && start + size <= SLOT_SIZE) {
            walk->offset += size;
            return row;
        }
    }
    return NULL;
}

void table_note_bound(enum bound bound) {
    if (!(LOAD(trace_header->bounds) & bound))
        __atomic_fetch_or(&trace_header->bounds, bound, __ATOMIC_RELAXED);
}

void table_after_fork(void) {
    map_clear(&table_rows);
    memset(&table, 0, offsetof(__typeof__(table), slots));
}
