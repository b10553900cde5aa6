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

#include <errno.h>

enum {
    /* Small, since a buffer comes back only when all its work has finished. */
    BUFFER_SIZE = 256 << 10
};

struct cupti_counts cupti_counts;
static uint8_t *spare_buffer;

void cupti_note_submission(uint32_t correlation) {
    struct thread *thread = thread_current;
    const struct lane *lane = thread ? thread->lane : NULL;
    struct submission submission = {activity_origin(lane), .is_ignored = trace_header->paused};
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
        /* Not worth an atomic addition: a count that is a little low ends the last wait a little early. */
        if (submission.seen && !submission.is_ignored && !call->marks.is_captured)
            __atomic_store_n(&cupti_counts.expected, __atomic_load_n(&cupti_counts.expected, __ATOMIC_RELAXED) + 1,
                             __ATOMIC_RELAXED);
    }
    correlation_add(correlation, submission);
}

void cupti_give_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = EXCHANGE(spare_buffer, NULL);
    if (!*buffer)
        *buffer = pages_map(BUFFER_SIZE);
    *size = *buffer ? BUFFER_SIZE : 0;
    *most_records = 0;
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
        graphs_attribute(record->submission.graph, activity);
}

static void write_records(uint8_t *buffer, size_t used) {
    struct conversion conversion = conversion_now();
    /* Not the thread's own lane: this can run in the middle of one of its calls. */
    struct lane *lane = lane_take();
    uint64_t records = 0, untimed = 0, answered = 0;
    int status;
    for (uint8_t *bytes = NULL; (status = cupti.ActivityGetNextRecord(buffer, used, &bytes)) == 0;) {
        struct record record;
        enum record_outcome outcome = cupti_record_read(bytes, &record);
        if (outcome == RECORD_OTHER || record.submission.is_ignored)
            continue;
        records++;
        untimed += outcome == RECORD_UNTIMED;
        answered += record.submission.seen != LAUNCH_UNSAID;
        if (outcome == RECORD_UNTIMED && !(record.is_running && fault_is_being_collected()))
            continue;
        record.activity.start_ticks = ticks_at(&conversion, record.activity.start_ticks);
        activity_set_origin(&record.activity, record.submission.origin);
        if (record.activity.work == ACTIVITY_KERNEL)
            name_kernel(&record);
        if (outcome == RECORD_UNTIMED)
            fault_note_unfinished(&record.activity);
        else
            activity_write(lane, &record.activity, record.submission.origin.kind);
        if (lane)
            lane->is_clock_held = true;
    }
    /* At least one: how many follow a bad record is not known. */
    activities_lost(untimed + (status != END_OF_RECORDS));
    FETCH_ADD(cupti_counts.records, records);
    FETCH_ADD(cupti_counts.untimed, untimed);
    FETCH_ADD(cupti_counts.answered, answered);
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
    if (size == BUFFER_SIZE)
        pages_unmap(EXCHANGE(spare_buffer, buffer), BUFFER_SIZE);
    errno = saved_errno;
}
