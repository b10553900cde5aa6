#include "tools/state/dropped.h"

#include "common/events.h"

static size_t count_head_pieces(const struct process *process, const struct lane *lane) {
    size_t count = 0;
    while (count < lane->pieces.count && lane->pieces.items[count].stream == &process->streams.head)
        count++;
    return count;
}

static uint64_t last_ticks(const struct block *block) {
    const struct block_header *header = &block->header;
    struct event_cursor cursor =
        events_open(block->body, header->body_size, block->times, header->times_size, header->origin.ticks);
    for (struct event event; events_next(&cursor, &event);)
        continue;
    return cursor.ticks;
}

/* A gap can only follow the lane's blocks in the head. Damaged blocks on either side widen it. */
static void add_gap(struct dropped *dropped, const struct process *process, const struct lane *lane,
                    struct block *scratch) {
    size_t in_head = count_head_pieces(process, lane);
    const struct block *before = NULL, *after = NULL;
    for (size_t piece = in_head; !before && piece-- > 0;)
        before = lane_load(lane, piece, scratch);
    uint64_t next_sequence = before ? before->header.origin.sequence + 1 : 0;
    uint64_t from = before ? last_ticks(before) : process->file.header.dropped_from_ticks;
    for (size_t piece = in_head; !after && piece < lane_piece_count(lane); piece++)
        after =
            piece < lane->pieces.count && lane->pieces.items[piece].is_excerpt ? NULL : lane_load(lane, piece, scratch);
    if (after && after->header.origin.sequence > next_sequence)
        *VECTOR_PUSH(dropped->gaps) = (struct lane_gap){
            lane->number, {process_time(process, from), process_time(process, after->header.origin.ticks)}};
}

static int compare_starts(const void *left, const void *right) {
    const struct lane_gap *a = left, *b = right;
    return COMPARE(a->when.start_ns, b->when.start_ns);
}

struct interval dropped_period(const struct process *process) {
    const struct file_header *header = &process->file.header;
    if (!header->dropped_until_ticks)
        return (struct interval){INT64_MIN, INT64_MIN};
    return (struct interval){process_time(process, header->dropped_from_ticks),
                             process_time(process, header->dropped_until_ticks)};
}

void dropped_find(struct dropped *dropped, const struct process *process) {
    const struct file_header *header = &process->file.header;
    struct block scratch = {0};
    *dropped = (struct dropped){.period = dropped_period(process)};
    if (!header->ring_start && !header->dropped_calls)
        return;
    for (size_t i = 0; i < process->lanes.all.count; i++)
        add_gap(dropped, process, &process->lanes.all.items[i], &scratch);
    block_free(&scratch);
    VECTOR_SORT(dropped->gaps, compare_starts);
}

void dropped_free(struct dropped *dropped) {
    free(dropped->gaps.items);
}
