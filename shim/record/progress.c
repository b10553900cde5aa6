#include "shim/record/progress.h"

#include "shim/base/clock.h"
#include "shim/process/trace.h"
#include "shim/record/function.h"
#include "shim/store/file.h"
#include "shim/store/log.h"
#include "shim/store/table.h"

enum {
    NOTES_PERCENT = 80,
    SHARE_OF_THE_RUN = 64, /* between two notes */
};

static uint64_t due_ticks, most_held[MEMORY_POOLS];

struct sums {
    uint64_t launches, device_ns, wait_ticks, work_ticks;
};

MAY_RACE static void add_kind(struct sums *sums, const struct kind_row *kind) {
    const struct function *function = function_by_id(kind->function_plus_one - 1ULL);
    const struct function *outermost = function_by_id(kind->outermost_plus_one - 1ULL);
    uint64_t traits = function && kind->header.sort == ROW_CALL ? function->traits : 0;
    uint64_t calls = LOAD(kind->calls[0]) + LOAD(kind->calls[1]);
    bool is_passed_on = kind->flags & KIND_NESTED && outermost && outermost->traits & TRAIT_LAUNCH;
    sums->launches += traits & TRAIT_LAUNCH && !is_passed_on && !(kind->flags & KIND_CAPTURED) ? calls : 0;
    sums->device_ns += LOAD(kind->measured.ns);
    if (kind->header.sort == ROW_CALL) {
        sums->device_ns += kind_estimated_ns(&kind->estimate, LOAD(kind->calls[1]));
    } else if (kind->seen == LAUNCH_UNSEEN) {
        const struct kind_row *parent = (const struct kind_row *)LOAD(kind->scratch[SCRATCH_PARENT]);
        sums->launches += calls + (parent ? piece_runs(kind, parent) / ONE_RUN : 0);
    }
    if (!(kind->flags & KIND_NESTED) && traits & (TRAIT_WAIT | TRAITS_DEVICE_WORK))
        *(traits & (TRAIT_WAIT | TRAIT_COPY) ? &sums->wait_ticks : &sums->work_ticks) += LOAD(kind->ticks);
}

void progress_note_if_due(void) {
    uint64_t now = clock_ticks(), due = LOAD(due_ticks);
    if (now < due || !LOAD(trace_header->ring_end) || log_notes_percent() >= NOTES_PERCENT ||
        !__atomic_compare_exchange_n(&due_ticks, &due, now + (now - trace_header->start.ticks) / SHARE_OF_THE_RUN,
                                     false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        return;
    struct sums sums = {0};
    const struct row_header *row;
    for (struct table_walk walk = {0}; (row = table_next(&walk));)
        if ((row->sort == ROW_CALL || row->sort == ROW_PIECE) && row->size >= sizeof(struct kind_row))
            add_kind(&sums, (const struct kind_row *)row);
    struct note note = note_begin(NOTE(progress));
    note_number(&note, FIELD(progress, launches), (int64_t)sums.launches);
    note_number(&note, FIELD(progress, device_ns), (int64_t)sums.device_ns);
    note_number(&note, FIELD(progress, wait_ticks), (int64_t)sums.wait_ticks);
    note_number(&note, FIELD(progress, work_ticks), (int64_t)sums.work_ticks);
    for (unsigned pool = 0; pool < MEMORY_POOLS; pool++) {
        uint64_t held = trace_header->memory[pool].live_bytes, most = EXCHANGE(most_held[pool], held);
        if (most || held)
            note_format(&note, FIELD(progress, memory), "%u %lu %lu", pool, most, held);
    }
    trace_note(&note);
}

void progress_see_memory(unsigned pool, uint64_t bytes) {
    if (bytes > LOAD(most_held[pool]))
        STORE(most_held[pool], bytes);
}

void progress_after_fork(void) {
    due_ticks = 0;
    memset(most_held, 0, sizeof most_held);
}
