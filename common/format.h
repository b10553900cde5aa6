/* The layout of a trace file. docs/trace-format.md explains it. All numbers are little-endian. */
#pragma once

#include <stdint.h>

#define TRACE_MAGIC "GTRACE\r\n"
#define TRACE_SUFFIX ".gtrace"

/* A process holds a lock on this byte of its trace for as long as it lives. */
#define TRACE_LIVE_BYTE (1ULL << 62)

enum {
    TRACE_FORMAT = 2,
    SLOT_SIZE = 64 << 10,
    SLOT_MAGIC = 0x746f6c73,
    BLOCK_MAGIC = 0x6b6c62f7,
    BLOCK_MAX_SIZE = 2 << 20,
    CRASH_OFFSET = 4096,
    MAX_DEPTH = 32,
    MAX_LANES = 16384,
    LANE_COUNTERS = 64,
    OUTBOX_PLACES = 4,
    MEMORY_POOLS = 33, /* pinned host memory, then each device */
    SERIES_POINTS = 128,
};

struct clock_pair {
    uint64_t ticks;
    uint64_t monotonic_ns;
};

enum ending {
    ENDING_UNKNOWN, /* still running, or killed */
    ENDING_EXIT,
    ENDING_SIGNAL,
    ENDING_EXEC,
};

/* What the size cap has left. The header has two, so that one store switches from old to new. */
struct retention {
    uint64_t ring_start;
    uint64_t carry_start;
    uint64_t carry_end;
    uint64_t dropped_calls;
    uint64_t dropped_from_ticks;
    uint64_t dropped_until_ticks;
    uint64_t forgotten_records; /* needed by live objects, but too many to carry */
};

/* Kept as the calls are made, so that no drop or pause touches them. */
struct memory_figures {
    uint64_t live_bytes, peak_bytes, peak_ticks;
    uint64_t allocations, live_allocations;
};

struct file_header {
    char magic[8];
    uint32_t format;
    uint32_t pid;
    struct clock_pair start;
    uint64_t start_realtime_ns;
    uint64_t checksum; /* of the fields above, which never change */

    struct clock_pair latest;
    uint64_t notes_end;
    uint64_t head_end;
    uint64_t ring_end;
    struct retention retention[2];
    uint32_t current_retention;
    uint32_t paused; /* also written by the reader */

    uint32_t ending;
    int32_t ending_code; /* the exit status or the signal */
    uint64_t ending_monotonic_ns;
    uint64_t lost_calls; /* made, but neither recorded nor in any total */
    uint64_t lost_notes;
    uint64_t lost_activities;
    uint32_t write_errno; /* why the file stopped growing */
    uint32_t crash_size;  /* of the note block at CRASH_OFFSET */

    uint64_t host_memory_used;
    uint64_t host_memory_limit;
    uint64_t oom_kills; /* since the start, in the process's cgroup */

    uint64_t archive_end[2]; /* one for each retention */

    uint32_t ended_by_parent;  /* it died of a signal that its parent sent */
    uint32_t untracked_memory; /* an allocation is missing from `memory` */
    struct memory_figures memory[MEMORY_POOLS];
};

enum slot_kind {
    SLOT_LANE = 1,
    SLOT_NOTES,
    SLOT_HEAD,
    SLOT_RING,
    SLOT_CARRY,
    SLOT_ARCHIVE,
    SLOT_OUTBOX,
};

struct slot_header {
    uint32_t magic;
    uint32_t kind;
    uint64_t index; /* a lane's number, or the slot's place in its stream */
};

enum {
    SLOT_PAYLOAD = SLOT_SIZE - sizeof(struct slot_header)
};

/* The state of a lane before the first event of a block. */
struct block_origin {
    uint64_t sequence;
    uint64_t ticks;
    uint64_t serial; /* calls made in this lane so far */
    uint32_t lane;
    uint32_t tid;
    int32_t device; /* -1 when unknown */
    uint32_t reserved;
};

/* A thread's buffer. Events grow up from the start of `bytes`, and their times grow down from its end. */
struct lane_slot {
    struct slot_header slot;
    struct block_origin origin;
    uint64_t committed; /* bytes of events in the low half, bytes of times in the high half */
    uint64_t serial;
    struct clock_pair latest;
    uint8_t reserved[40];
    uint64_t counters[LANE_COUNTERS]; /* of calls that were only counted. In format 1, `bytes` starts here */
    uint8_t bytes[SLOT_SIZE - 128 - sizeof(uint64_t[LANE_COUNTERS])];
};

enum block_kind {
    BLOCK_NOTE = 1,
    BLOCK_EVENTS,
    BLOCK_TOTALS,
    BLOCK_WORK,
    BLOCK_SERIES,
};

/* Followed by `stored_size` bytes of body, then by `times_size` bytes of times. */
struct block_header {
    uint32_t magic;
    uint32_t kind;
    uint64_t checksum;    /* of everything after this field, to the end of the block */
    uint32_t stored_size; /* the body is LZ4-compressed unless this equals body_size */
    uint32_t body_size;
    uint32_t times_size;
    uint32_t reserved;
    struct block_origin origin; /* a note has only `ticks` and `tid` */
};

/* One row of a BLOCK_TOTALS: the part of a function's totals that lay in dropped blocks. */
struct dropped_total {
    uint64_t function;
    uint64_t calls;
    uint64_t errors;
    uint64_t ticks;
    uint64_t outermost_ticks;
};

struct event_header {
    uint16_t tag;
    uint16_t size;
};

enum event_tag {
    EVENT_RETURN = 1,
    EVENT_UNWOUND,
    EVENT_THREAD,
    EVENT_DEVICE,
    EVENT_RESUMED,
    EVENT_KERNEL,
    EVENT_PLAN,
    EVENT_CAPTURED,
    EVENT_ACTIVITY,
    EVENT_RANGE_PUSH,
    EVENT_RANGE_POP,
    EVENT_RANGE_START,
    EVENT_RANGE_END,
    EVENT_MARK,
    EVENT_HOST,
    EVENT_IDS,
    EVENT_ORIGIN,
    EVENT_PAUSED,
    EVENT_UPKEEP,
    EVENT_ALLOCATED,
    EVENT_CARRIED,
    EVENT_FREED,
    EVENT_CALL = 64, /* plus the function's id */
};

enum activity_source {
    SOURCE_NONE,
    SOURCE_CUPTI,
    SOURCE_EVENT,
    SOURCE_ESTIMATE, /* from the times of other calls like it */
};

enum activity_kind {
    ACTIVITY_KERNEL,
    ACTIVITY_COPY,
    ACTIVITY_MEMSET,
    ACTIVITY_SPAN, /* all that one call put on its stream */
};

/* Whether a kernel's launch has been counted from its call. */
enum launch_seen {
    LAUNCH_UNSAID, /* in format 1, and for a record that came too late to be tied to its call */
    LAUNCH_SEEN,
    LAUNCH_SEEN_UNNAMED,
    LAUNCH_UNSEEN,
};

/* The numbers of an EVENT_ACTIVITY. Format 1 ends with `bytes`. */
struct activity_event {
    uint64_t source, kind, lane_plus_one, serial, device_plus_one, stream;
    uint64_t start_ticks, nanoseconds, kernel_plus_one;
    uint64_t grid[3], block[3], bytes;
    uint64_t function_plus_one, site, shape, seen; /* of its call, which may be dropped before it is */
};

/* A site is twice the number of its innermost frame, plus 1 for backward work. 0 is none. */
enum {
    SITE_BACKWARD = 1
};

/* An operation's shape is a hash, 0 if it is unknown, or this if a search for an algorithm runs it. */
enum {
    SHAPE_OF_A_TRIAL = 1,
    SHAPE_BITS = 56,
};

/* Set above the hash if that parameter's descriptor has a setting from another lane, which the cap may drop. */
static inline uint64_t shape_shared_bit(int parameter) {
    return (uint64_t)1 << (SHAPE_BITS + parameter % (64 - SHAPE_BITS));
}

static inline uint64_t shape_hash(uint64_t shape) {
    return shape & (((uint64_t)1 << SHAPE_BITS) - 1);
}

/* The kinds of row in a BLOCK_WORK. Those of activities come first. */
enum work_kind {
    WORK_CALLS = ACTIVITY_SPAN + 1,
    WORK_FAILURES,
    WORK_HOST,
};

/* What the dropped blocks held of one kind of work. On disk it is a row of numbers. */
struct dropped_work {
    struct work_key {
        uint64_t kind, function_plus_one, site, shape, kernel_plus_one, device_plus_one, status;
    } key;
    struct work_sums {
        uint64_t count; /* calls, launches, failures or samples. An unnamed launch that gets a name leaves as a -1 */
        uint64_t captured, errors, ticks, bytes;
        uint64_t pieces, timed_calls, device_ns, longest_ns, source;
    } sums; /* for failures, `pieces` are the outermost ones, and `ticks` is when the first of those began */
};

enum series_kind {
    SERIES_LAUNCHES,
    SERIES_BUSY_NS,
    SERIES_WAIT_TICKS,
    SERIES_MEMORY, /* the most that was held */
    SERIES_KINDS
};

/* Point n covers 2 ** shift ticks, from n times that after the header's start. On disk it is a row of numbers. */
struct series {
    uint64_t kind, pool, shift, count;
    uint64_t points[SERIES_POINTS];
};

_Static_assert(sizeof(struct lane_slot) == SLOT_SIZE, "a lane fills its slot");
_Static_assert(sizeof(struct file_header) <= CRASH_OFFSET, "the crash note follows the header");
