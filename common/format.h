/* The layout of a trace file. docs/trace-format.md explains it. All numbers are little-endian. */
#pragma once

#include <stdint.h>

#define TRACE_MAGIC "GTRACE\r\n"
#define TRACE_SUFFIX ".gtrace"

/* The name of the range or mark at each step that a framework or an imported trace tells of. */
#define STEP_RANGE "known step"

/* In an imported trace: the "files" of frames whose own are unknown. */
#define FILE_OF_RANGES "<range>"
#define FOLDER_OF_PACKAGES "<installed>/"

/* A process holds a lock on this byte of its trace for as long as it lives. */
#define TRACE_LIVE_BYTE (1ULL << 62)

enum {
    TRACE_FORMAT = 3,
    SLOT_SIZE = 64 << 10,
    SLOT_MAGIC = 0x746f6c73,
    BLOCK_MAGIC = 0x6b6c62f7,
    BLOCK_MAX_SIZE = 2 << 20,
    CRASH_OFFSET = 4096,
    MAX_DEPTH = 32,
    MAX_LANES = 16384,
    LANE_COUNTERS = 128,
    LATEST_SIZE = 8192, /* of a lane's ring of its latest calls */
    LARGEST_LATEST = 1024,
    OUTBOX_PLACES = 4,
    MEMORY_POOLS = 33, /* pinned host memory, then each device */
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
    ENDING_IMPORTED, /* another profiler recorded a part of its life */
};

/* The tables that have reached their bound, so that new entries were merged into coarser ones. */
enum bound {
    BOUND_KINDS = 1,
    BOUND_STACKS = 2,
    BOUND_NAMES = 4,
    BOUND_DESCRIPTORS = 8,
    BOUND_ALLOCATIONS = 16,
    BOUND_LAYERS = 32,
};

/* How a trace that was converted from another format differs from one that the shim writes. */
enum quirk {
    QUIRK_RESTATES_DROPPED =
        1, /* paused calls rebuild the state that a gap hides. Where they may mislead, a call has a kind */
    QUIRK_RESTATES_IN_PART = 2,  /* some of those are missing */
    QUIRK_ONLY_TOTALS = 4,       /* of what was dropped, only each function's totals are known */
    QUIRK_NO_MEMORY_FIGURES = 8, /* the header's are empty */
    QUIRK_EMPTY_PAUSES = 16,     /* a pause holds no calls at all */
    QUIRK_IDS_RUN_ON = 32,       /* its ids start after the `id_count` of each earlier process of the run */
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
    uint64_t ring_start, ring_end;
    uint64_t dropped_calls, dropped_from_ticks, dropped_until_ticks; /* of the blocks before `ring_start` */
    uint64_t short_ticks; /* since when calls may take the short path, or 0 */
    uint32_t bounds;      /* of enum bound */
    uint32_t paused;      /* also written by the reader */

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

    uint32_t ended_by_parent;  /* it died of a signal that its parent sent */
    uint32_t untracked_memory; /* an allocation is missing from `memory` */
    struct memory_figures memory[MEMORY_POOLS];

    uint64_t quirks; /* of enum quirk */
    uint64_t id_count;
};

enum slot_kind {
    SLOT_LANE = 1,
    SLOT_NOTES,
    SLOT_HEAD,
    SLOT_RING,
    SLOT_OUTBOX,
    SLOT_TABLE,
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
    uint32_t span;  /* in a block of a stream: its last event is at most this << SPAN_SHIFT ticks later */
};

enum {
    SPAN_SHIFT = 12
};

/* The totals of a function that has no kinds. The times are those of the calls that were recorded. */
struct counter {
    uint64_t calls, timed_calls, ticks, outermost_ticks;
};

enum latest_state {
    LATEST_REPEAT,    /* the call with this serial */
    LATEST_IN_SETTER, /* before the call with this serial */
    LATEST_SETTER,
    LATEST_VOID, /* an event has it after all */
};

/* A call that took the short path, followed by its arguments and its outputs. */
struct latest_call {
    uint64_t serial;
    uint16_t function, arguments_size;
    uint16_t back; /* the distance to the one before */
    uint8_t outputs_size, state;
};

/* A thread's buffer. Events grow up from the start of `bytes`, and their times grow down from its end. */
struct lane_slot {
    struct slot_header slot;
    struct block_origin origin;
    uint64_t committed; /* bytes of events in the low half, bytes of times in the high half */
    uint64_t serial;
    struct clock_pair latest;
    uint64_t unused;
    uint64_t newest_position; /* in `latest_calls`, modulo LATEST_SIZE. 0 if it is empty */
    uint8_t reserved[24];
    struct counter counters[LANE_COUNTERS];
    uint8_t latest_calls[LATEST_SIZE + LARGEST_LATEST]; /* one that starts near the end runs on, and does not wrap */
    uint8_t bytes[SLOT_SIZE - 128 - sizeof(struct counter[LANE_COUNTERS]) - LATEST_SIZE - LARGEST_LATEST];
};

enum block_kind {
    BLOCK_NOTE = 1,
    BLOCK_EVENTS,
};

/* Followed by `stored_size` bytes of body, then by `times_size` bytes of times. */
struct block_header {
    uint32_t magic;
    uint32_t kind;
    uint64_t checksum;    /* of everything after this field, to the end of the block */
    uint32_t stored_size; /* the body is LZ4-compressed unless this equals body_size */
    uint32_t body_size;
    uint32_t times_size;
    uint32_t calls;             /* that start in it, repeats included */
    struct block_origin origin; /* a note has only `ticks` and `tid` */
};

struct event_header {
    uint16_t tag;
    uint16_t size;
};

/* A call that took the short path. It has no entry among the block's times. */
struct repeat_event {
    struct event_header header;
    uint32_t kind;    /* twice its row, plus 1 if its device work was left to be estimated */
    uint32_t elapsed; /* ticks since the event before */
    uint32_t ticks;   /* that it took, or REPEAT_OPEN: an event then ends it, as it does any other call */
};

#define REPEAT_OPEN UINT32_MAX

enum event_tag {
    EVENT_RETURN = 1,
    EVENT_UNWOUND,
    EVENT_THREAD,
    EVENT_DEVICE,
    EVENT_RESUMED,
    EVENT_KERNEL,
    EVENT_PLAN,
    EVENT_KIND,
    EVENT_ACTIVITY,
    EVENT_RANGE_PUSH,
    EVENT_RANGE_POP,
    EVENT_RANGE_START,
    EVENT_RANGE_END,
    EVENT_MARK,
    EVENT_HOST,
    EVENT_IDS,
    EVENT_SITE,
    EVENT_PAUSED,
    EVENT_UPKEEP,
    EVENT_FREED,
    EVENT_ARGUMENTS,
    EVENT_OBJECTS,
    EVENT_CAPTURED,
    EVENT_DELAY,
    EVENT_REPEAT = 63,
    EVENT_CALL, /* plus the function's id */
};

/* What a sample of the host knows besides its stack. */
enum host_doing_code {
    HOST_COLLECTS = 1, /* garbage */
    HOST_COMPILES,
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
    LAUNCH_UNSAID, /* for a record that came too late to be tied to its call */
    LAUNCH_SEEN,
    LAUNCH_SEEN_UNNAMED,
    LAUNCH_UNSEEN,
};

/* The numbers of an EVENT_ACTIVITY. */
struct activity_event {
    uint64_t source, work, lane_plus_one, serial, device_plus_one, stream;
    uint64_t start_ticks, nanoseconds, kernel_plus_one;
    uint64_t grid[3], block[3], bytes;
    uint64_t function_plus_one, site, kind, seen; /* of its call, which may be dropped before it is */
    uint64_t piece;                               /* the row that has its time */
    uint64_t sampled_kind, usual_ns;              /* whose untimed calls take this long from now on */
};

/* What a framework is doing. */
enum phase {
    PHASE_NONE,
    PHASE_FORWARD,
    PHASE_BACKWARD,
    PHASE_OPTIMIZER,
    PHASE_EVALUATION,
    PHASES,
};

/*
 * A site is twice the number of its innermost frame, plus 1 for backward work that has borrowed the stack of its
 * forward work. 0 is none. Above those bits lies its *variant*, since one stack can serve many layers of a model. A
 * variant below FIRST_LAYER_VARIANT is a phase, and a `stack` note gives the layer and phase of any other.
 */
enum {
    SITE_BACKWARD = 1,
    SITE_VARIANT_SHIFT = 20,
    FIRST_LAYER_VARIANT = 8,
    SITE_VARIANTS = 1 << (32 - SITE_VARIANT_SHIFT),
};

/* Without its variant. */
static inline uint32_t site_plain(uint32_t site) {
    return site & ((1U << SITE_VARIANT_SHIFT) - 1);
}

static inline uint32_t site_in_phase(uint32_t site, enum phase phase) {
    return site_plain(site) | (uint32_t)phase << SITE_VARIANT_SHIFT;
}

enum row_sort {
    ROW_CALL = 1, /* a kind of call */
    ROW_PIECE,    /* device work of its parent's that was timed: one kernel, or its copies, say */
    ROW_FAILURE,  /* those of its parent's calls that gave one status */
    ROW_SAMPLE,   /* where Python was while it made no call */
    ROW_OBJECT,   /* a descriptor's content */
    ROW_ALLOCATION,
    ROW_TENSOR_POOL, /* what a framework's allocator holds on one device */
    ROW_TENSORS,     /* the part of that which one site made */
    ROW_LAYER_BYTES, /* the part that one layer and its children made */
    ROW_READING,     /* a place where the host reads one number from a device */
};

/* Rows lie one after another in a slot of the table, and are numbered from 1. A size of 0 ends them. */
struct row_header {
    uint16_t size, sort;
    uint32_t number;
};

enum kind_flag {
    KIND_NESTED = 1,
    KIND_CAPTURED = 2, /* it goes into a graph, and runs nothing. A piece is known from its graph's capture */
    KIND_COARSE = 4,   /* it stands for calls of many sizes, and only `ranges` says which */
    KIND_HAS_STREAM = 8,
    KIND_UNSIZED = 16,  /* the content of one of its descriptors is unknown */
    KIND_SUMMARY = 32,  /* of a converted trace: sums of calls that have no events */
    KIND_BARE = 64,     /* of a converted trace: it counts in its function's totals, and in nothing else */
    KIND_GUESSED = 128, /* of a converted trace: its descriptors say which operation its calls count for, but are not
                           shown as theirs */
};

/* Where one end of a copy lies. */
enum copy_side {
    SIDE_UNKNOWN,
    SIDE_PAGEABLE,
    SIDE_PINNED,
    SIDE_DEVICE,
};

/* The values that one parameter had in a coarse kind. */
struct number_range {
    uint64_t least, most, sum;
};

/* A row of the first four sorts: what it is, and its totals over the whole run. */
struct kind_row {
    struct row_header header;
    uint64_t calls[2]; /* the second are those whose device work was left to be estimated */
    uint64_t ticks;
    uint64_t full_from; /* the shim's own: calls take the full path once there have been this many */
    union {
        struct {
            uint64_t bytes; /* that it allocated on a device */
            uint64_t first_id;
        };
        /* How often a piece ran unseen, in ONE_RUN: in each such call of its parent, and up to `estimate.calls`. */
        struct unseen_runs {
            uint64_t usual, so_far;
        } runs;
    };

    /* What an untimed call is taken to have run. For a piece: its part in such a call of its parent. */
    struct estimate {
        uint64_t usual_ns;  /* lately, and 0 until one has been measured */
        uint64_t calls, ns; /* so far. Each later one takes `usual_ns` */
        uint32_t kernel_plus_one;
        uint16_t device_plus_one;
        uint8_t work; /* an enum activity_kind */
        uint8_t reserved;
    } estimate;

    /* For a call, only `calls`: those of which any work was timed. */
    struct measured {
        uint64_t calls, ns, longest_ns;
    } measured;
    uint64_t scratch[2]; /* the shim's own */

    uint64_t stream;
    uint32_t parent; /* the kind of the innermost call around it that has one */
    uint32_t site;
    uint32_t kernel_plus_one;
    uint32_t status;
    uint32_t captured_call; /* of a piece in a graph: the kind of the library's call that launched it then, or 0 */
    uint16_t function_plus_one, outermost_plus_one; /* the second is the function that the program called */
    uint16_t device_plus_one;
    uint16_t range_count, call_size; /* of what follows: a number_range for each parameter, and then a stated call */
    uint8_t flags, source, spare;
    uint8_t work, seen; /* of a piece */
    uint8_t from_side, to_side;
    uint8_t opens_call; /* the piece is the first kernel of its `captured_call` */
    uint8_t reserved[2];
};

/* Over the whole run. */
static inline uint64_t kind_estimated_ns(const struct estimate *estimate, uint64_t untimed_calls) {
    uint64_t later = untimed_calls > estimate->calls ? untimed_calls - estimate->calls : 0;
    return estimate->ns + later * estimate->usual_ns;
}

enum {
    ONE_RUN = 1 << 16
};

/* A piece that is known from a capture runs in all its parent's calls, and one of CUPTI's is estimated in the untimed.
 */
static inline uint64_t piece_calls(const struct kind_row *piece, const struct kind_row *parent) {
    return (piece->flags & KIND_CAPTURED ? parent->calls[0] : 0) + parent->calls[1];
}

/* Over the whole run, in ONE_RUN. */
static inline uint64_t piece_runs(const struct kind_row *piece, const struct kind_row *parent) {
    uint64_t calls = piece_calls(piece, parent);
    return piece->runs.so_far + (calls > piece->estimate.calls ? calls - piece->estimate.calls : 0) * piece->runs.usual;
}

/* What a stated call is to the descriptor that it belongs to. */
enum object_part {
    PART_CREATION,
    PART_FILLING,
    PART_SETTING,
    PART_DESTRUCTION,
};

/* Memory that the process holds, or a mapping of it. A row is used again once its `key` is 0. */
struct allocation_row {
    struct row_header header;
    uint64_t key; /* its address or its handle */
    uint64_t bytes;
    uint64_t mapped; /* for a mapping, the handle of the memory behind it */
    uint64_t call_id, ticks;
    uint32_t site;
    uint16_t function_plus_one, pool;
};

/* What a tensor is for. */
enum holder {
    HOLDER_TENSORS, /* any other */
    HOLDER_WEIGHTS,
    HOLDER_GRADIENTS,
    HOLDER_OPTIMIZER,
    HOLDER_ACTIVATIONS,
    HOLDER_WORKSPACE,
    TENSOR_HOLDERS,
};

/* The times for which it is known what each site and layer held. */
enum tensor_moment {
    MOMENT_PEAK,
    MOMENT_REFUSAL, /* the latest */
    TENSOR_MOMENTS,
};

enum {
    TENSOR_POINTS = 64
};

struct tensor_pool_row {
    struct row_header header;
    uint32_t device;
    uint32_t point_shift; /* each of `points` stands for 2 to this power of ticks, from the start of the process */
    uint64_t live_bytes, pool_bytes; /* in tensors, and in the pool that they are cut from */
    uint64_t held[TENSOR_HOLDERS];
    struct pool_moment {
        uint64_t count; /* of such moments so far */
        uint64_t ticks, live_bytes, pool_bytes;
        uint64_t request; /* the size of the tensor that was made or refused */
        uint32_t site, unused;
    } moments[TENSOR_MOMENTS];
    struct tensor_point {
        uint64_t most_plus_one;        /* of `live_bytes`; or 0 if that did not change */
        uint64_t held[TENSOR_HOLDERS]; /* then */
        uint64_t last;                 /* `live_bytes` at its end */
    } points[TENSOR_POINTS];
};

struct tensor_sum {
    uint64_t bytes, count;
};

/*
 * A peak comes too often to copy every row. So a row keeps what it holds just before its first change after a moment,
 * and a row whose `seen` is behind the pool's count still holds what it held then.
 */
struct tensors_row {
    struct row_header header;
    struct tensor_sum live;
    uint64_t peak_bytes;
    uint64_t seen[TENSOR_MOMENTS];
    uint64_t outer; /* the shim's own */
    uint32_t place; /* the site, or the layer */
    uint16_t device, holder;
    struct tensor_sum then[TENSOR_MOMENTS];
    uint64_t peak_ticks;
    uint64_t earlier_peak_bytes; /* the shim's own */
};

enum {
    MOST_READING_ROWS = 256,
    READS_TO_TELL_A_TYPE = 3,
};

/* It has no value, only whether each was finite. */
struct reading_row {
    struct row_header header;
    uint64_t first_ticks, finite_reads, last_finite_ticks;
    uint64_t bad_reads, first_bad_ticks, last_bad_ticks; /* since the last finite one */
    uint32_t site;
    uint32_t recoveries; /* how often a finite one followed one that was not */
    uint16_t unread;     /* the shim's own */
    uint8_t usual, odd;  /* how many of the first looked like floating point, and did not */
    uint8_t is_typed;    /* a framework said that it is floating point */
    uint8_t is_nan;      /* the last that was not finite */
    uint8_t reserved[2];
};

static inline struct tensor_sum tensors_at(const struct tensors_row *row, const struct tensor_pool_row *pool,
                                           enum tensor_moment moment) {
    return row->seen[moment] >= pool->moments[moment].count ? row->then[moment] : row->live;
}

_Static_assert(sizeof(struct lane_slot) == SLOT_SIZE, "a lane fills its slot");
_Static_assert(sizeof(struct file_header) <= CRASH_OFFSET, "the crash note follows the header");
