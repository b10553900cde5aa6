/* Formats 1 and 2, where they differ from common/format.h. ../README.md explains them. Nothing here may ever change. */
#pragma once

#include "common/format.h"

enum {
    OLD_LANE_COUNTERS = 64,
    SERIES_POINTS = 128,
};

/* What the size cap has left. The header has two, so that one store switches from old to new. */
struct retention {
    uint64_t ring_start;
    uint64_t carry_start, carry_end;
    uint64_t dropped_calls, dropped_from_ticks, dropped_until_ticks;
    uint64_t forgotten_calls; /* needed by live objects, but too many to carry */
};

struct old_header {
    char magic[8];
    uint32_t format, pid;
    struct clock_pair start;
    uint64_t start_realtime_ns, checksum;
    struct clock_pair latest;
    uint64_t notes_end, head_end, ring_end;
    struct retention retention[2];
    uint32_t current_retention, paused;
    uint32_t ending;
    int32_t ending_code;
    uint64_t ending_monotonic_ns;
    uint64_t lost_calls, lost_notes, lost_activities;
    uint32_t write_errno, crash_size;
    uint64_t host_memory_used, host_memory_limit, oom_kills;
    uint64_t archive_end[2]; /* one for each retention */

    /* Zeros in format 1. */
    uint32_t ended_by_parent, untracked_memory;
    struct memory_figures memory[MEMORY_POOLS];
};

enum old_slot_kind {
    OLD_SLOT_LANE = 1,
    OLD_SLOT_NOTES,
    OLD_SLOT_HEAD,
    OLD_SLOT_RING,
    OLD_SLOT_CARRY,
    OLD_SLOT_ARCHIVE,
    OLD_SLOT_OUTBOX,
};

/* Events follow it, and their times grow down from the end of the slot. */
struct old_lane_head {
    struct slot_header slot;
    struct block_origin origin;
    uint64_t committed, serial;
    struct clock_pair latest;
    uint8_t reserved[40];
    uint64_t counters[OLD_LANE_COUNTERS]; /* of calls that were only counted. In format 1 the events start here */
};

enum old_block_kind {
    OLD_BLOCK_TOTALS = BLOCK_EVENTS + 1,
    OLD_BLOCK_WORK,
    OLD_BLOCK_SERIES,
};

/* The tags that mean something else today, or whose payload differs. */
enum old_event_tag {
    OLD_EVENT_CAPTURED = 8,
    OLD_EVENT_ORIGIN = 17, /* site, shape */
    OLD_EVENT_CARRIED = 21 /* site, shape, id, and for a failure lane + 1, serial, ticks */
};

/* A row of an OLD_BLOCK_TOTALS, as it is in memory. A call counts where it starts, and the rest where it returns. */
struct dropped_total {
    uint64_t function, calls, errors, ticks, outermost_ticks;
};

/* A shape is a hash of an operation's sizes, 0 if it is unknown, or this if a search for an algorithm runs it. */
enum {
    SHAPE_OF_A_TRIAL = 1,
    SHAPE_BITS = 56,
};

/* Set above the hash if that parameter's descriptor has a setting from another lane. */
static inline uint64_t shape_shared_bit(int parameter) {
    return (uint64_t)1 << (SHAPE_BITS + parameter % (64 - SHAPE_BITS));
}

static inline uint64_t shape_hash(uint64_t shape) {
    return shape & (((uint64_t)1 << SHAPE_BITS) - 1);
}

/* The sorts of dropped work. Those of enum activity_kind come first. */
enum work_sort {
    WORK_CALLS = ACTIVITY_SPAN + 1,
    WORK_FAILURES,
    WORK_HOST,
};

/* A row of an OLD_BLOCK_WORK, as numbers. */
struct dropped_work {
    uint64_t sort, function_plus_one, site, shape, kernel_plus_one, device_plus_one, status;
    uint64_t count; /* calls, launches, failures or samples. An unnamed launch that gets a name leaves as a -1 */
    uint64_t captured, errors, ticks, bytes;
    uint64_t pieces, timed_calls, device_ns, longest_ns, source;
};

enum series_kind {
    SERIES_LAUNCHES,
    SERIES_BUSY_NS,
    SERIES_WAIT_TICKS,
    SERIES_MEMORY, /* the most that was held, up to the last drop. The others have only what was dropped */
    SERIES_KINDS
};

/* A row of an OLD_BLOCK_SERIES, as numbers. Point n covers 2 ** shift ticks, from n times that after the start. */
struct series {
    uint64_t kind, pool, shift, count;
    uint64_t points[SERIES_POINTS];
};
