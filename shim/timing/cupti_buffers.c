#include "shim/timing/cupti_buffers.h"

#include "shim/base/pages.h"
#include "shim/device/driver.h"
#include "shim/device/fault.h"
#include "shim/device/kernel_names.h"
#include "shim/process/trace.h"
#include "shim/store/file.h"
#include "shim/timing/cupti_layout.h"
#include "shim/timing/cupti_records.h"
#include "shim/timing/graphs.h"
#include "shim/timing/replays.h"
#include "shim/timing/tallies.h"

#include <errno.h>

/*
 * A buffer comes back only when all its work has finished, and a busy job always has some that has not. So a buffer
 * takes only a moment's work, or a job that is killed would lose the times of much that had long ended.
 */
enum {
    BUFFER_SIZE = 32 << 10,
    WORK_IN_A_BUFFER_NS = 250000000,
    MOST_RECORDS = 64,
    MOST_SMALL_BUFFERS = 256, /* that CUPTI holds at once. Further ones are filled */
    SPARE_BUFFERS = 32,
};

struct buffer {
    uint64_t generation;
    _Alignas(64) uint8_t bytes[BUFFER_SIZE - 128]; /* with room for a field that an older CUPTI's last record lacks */
};

struct cupti_counts cupti_counts;
static struct buffer *spares[SPARE_BUFFERS];
static uint64_t generation, held[2], records_in_a_buffer = 1; /* each mark starts a generation, and they alternate */

void cupti_note_submission(uint32_t correlation) {
    struct thread *thread = thread_current;
    const struct lane *lane = thread ? thread->lane : NULL;
    struct submission submission = {activity_origin(lane), .is_ignored = trace_header->paused};
    uint64_t executable = 0;
    if (lane && lane->depth) {
        const struct open_call *call = &lane->open[lane->depth - 1];
        uint64_t traits = call->function->traits;
        for (const struct open_call *around = lane->open; around <= call; around++) {
            submission.is_ignored |=
                (around->marks.has_events || around->marks.is_untimed) && traits & TRAITS_DEVICE_WORK;
            if (around->function->traits & traits & TRAIT_GRAPH_LAUNCH && !submission.graph)
                submission.graph = (uint16_t)graphs_find(around);
        }
        if (traits & TRAIT_LAUNCH) {
            submission.kernel_plus_one = call->kernel_plus_one;
            submission.seen = call->kernel_plus_one ? LAUNCH_SEEN : LAUNCH_SEEN_UNNAMED;
        }
        if (traits & TRAIT_GRAPH_LAUNCH && !(submission.origin.kind && submission.origin.kind->flags & KIND_CAPTURED))
            executable = function_argument(call->function, call->frame, 0);
    }
    if (executable)
        replays_add_launch(executable, correlation, submission);
    correlation_add(correlation, submission);
}

void cupti_give_buffer(uint8_t **bytes, size_t *size, size_t *most_records) {
    struct buffer *buffer = NULL;
    int saved_errno = errno;
    for (size_t i = 0; i < SPARE_BUFFERS && !buffer; i++)
        buffer = LOAD(spares[i]) ? EXCHANGE(spares[i], NULL) : NULL;
    buffer = buffer ? buffer : pages_map(BUFFER_SIZE);
    *bytes = buffer ? buffer->bytes : NULL;
    *size = buffer ? sizeof buffer->bytes : 0;
    *most_records = LOAD(held[0]) + LOAD(held[1]) < MOST_SMALL_BUFFERS ? LOAD(records_in_a_buffer) : 0;
    if (buffer) {
        buffer->generation = LOAD(generation);
        FETCH_ADD(held[buffer->generation % 2], 1);
    }
    errno = saved_errno;
}

static void recycle(struct buffer *buffer) {
    FETCH_ADD(held[buffer->generation % 2], UINT64_MAX);
    for (size_t i = 0; i < SPARE_BUFFERS && buffer; i++)
        buffer = LOAD(spares[i]) ? buffer : EXCHANGE(spares[i], buffer);
    pages_unmap(buffer, BUFFER_SIZE);
}

void cupti_mark_buffers(void) {
    FETCH_ADD(generation, 1);
}

bool cupti_marked_buffers_are_back(void) {
    return !LOAD(held[(LOAD(generation) - 1) % 2]);
}

bool cupti_holds_buffers(void) {
    return LOAD(held[0]) || LOAD(held[1]);
}

/* CUPTI keeps its own clock, which differs on WSL: replacing it would leave a later client with ours. */
struct conversion {
    uint64_t now_ns, now_ticks;
    double ticks_per_ns;
};

static struct conversion conversion_now(void) {
    uint64_t cupti_ns = 0, ticks = 0, narrowest = UINT64_MAX;
    /* The tightest of a few tries, since an interruption between the two clocks would shift a whole buffer. */
    for (int i = 0; i < 3; i++) {
        uint64_t before = clock_ticks(), read = 0;
        cupti.GetTimestamp(&read);
        uint64_t width = clock_ticks() - before;
        if (width < narrowest) {
            narrowest = width;
            cupti_ns = read;
            ticks = before + width / 2;
        }
    }
    return (struct conversion){cupti_ns, ticks, ticks_per_ns()};
}

/* 0 for a time outside the process's life, which is then on some other clock. */
static uint64_t ticks_at(const struct conversion *conversion, uint64_t cupti_ns) {
    double ago = (double)(int64_t)(conversion->now_ns - cupti_ns) * conversion->ticks_per_ns;
    bool plausible = ago > -conversion->ticks_per_ns * NS_PER_SECOND &&
                     ago < (double)(conversion->now_ticks - trace_header->start.ticks);
    return plausible ? conversion->now_ticks - (uint64_t)(int64_t)ago : 0;
}

/* A launch that was seen keeps the name that it was counted under. */
static void name_kernel(struct record *record) {
    struct activity_event *activity = &record->activity;
    activity->kernel_plus_one = record->submission.kernel_plus_one;
    if (!activity->kernel_plus_one && record->name)
        activity->kernel_plus_one = kernel_number_of(span_of(record->name)).plus_one;
    if (record->submission.graph)
        record->captured = graphs_attribute(record->submission.graph, activity);
}

static void write_record(struct lane *lane, struct record *record) {
    struct kind_row *kind = record->submission.origin.kind,
                    *piece = activity_write(lane, &record->activity, kind, record->captured);
    if (kind && piece)
        tallies_add_time(kind, piece, record->activity.nanoseconds);
}

/* It grows slowly, since the first work of a program says little about the rest. */
static void size_buffers(uint64_t records, uint64_t work_ns) {
    uint64_t fitting = records * WORK_IN_A_BUFFER_NS / (work_ns + 1), most = 2 * LOAD(records_in_a_buffer);
    most = most < MOST_RECORDS ? most : MOST_RECORDS;
    STORE(records_in_a_buffer, fitting < 1 ? 1 : fitting < most ? fitting : most);
}

static void write_records(uint8_t *buffer, size_t used) {
    struct conversion conversion = conversion_now();
    /* Not the thread's own lane: this can run in the middle of one of its calls. */
    struct lane *lane = lane_take();
    uint64_t delivered = 0, records = 0, untimed = 0, work_ns = 0;
    int status;
    for (uint8_t *bytes = NULL; (status = cupti.ActivityGetNextRecord(buffer, used, &bytes)) == 0;) {
        struct record record;
        enum record_outcome outcome = cupti_record_read(bytes, &record);
        delivered++;
        work_ns += outcome == RECORD_TIMED ? record.activity.nanoseconds : 0;
        replays_tie(&record);
        if (outcome == RECORD_OTHER || record.submission.is_ignored)
            continue;
        records++;
        untimed += outcome == RECORD_UNTIMED;
        if (outcome == RECORD_UNTIMED && !(record.is_running && fault_is_being_collected()))
            continue;
        record.activity.start_ticks = ticks_at(&conversion, record.activity.start_ticks);
        activity_set_origin(&record.activity, record.submission.origin);
        if (record.activity.work == ACTIVITY_KERNEL)
            name_kernel(&record);
        if (outcome == RECORD_UNTIMED)
            fault_note_unfinished(&record.activity);
        else
            write_record(lane, &record);
        if (lane)
            lane->is_clock_held = true;
    }
    /* At least one: how many follow a bad record is not known. */
    activities_lost(untimed + (status != END_OF_RECORDS));
    FETCH_ADD(cupti_counts.records, records);
    FETCH_ADD(cupti_counts.untimed, untimed);
    FETCH_ADD(cupti_counts.delivered, delivered);
    size_buffers(delivered, work_ns);
    if (lane) {
        lane->is_clock_held = false;
        lane_give_back(lane);
    }
}

void cupti_take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    (void)context, (void)stream;
    int saved_errno = errno;
    STORE(cupti_counts.unanswered, 0);
    /* A child has lost the rows that its parent's records lead to. */
    if (used && trace_is_ours() && driver_is_usable())
        write_records(buffer, used);
    /* Any other is one that an earlier client left with CUPTI. */
    if (size == sizeof(struct buffer){0}.bytes)
        recycle((struct buffer *)(buffer - offsetof(struct buffer, bytes)));
    errno = saved_errno;
}
