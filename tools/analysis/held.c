#include "tools/analysis/held.h"

#include "tools/trace/cursor.h"

struct search {
    struct process *process;
    int64_t time_ns;
    size_t limit;
    struct held_list found;
};

static void consider(struct search *search, const struct allocation_row *row, int64_t freed_ns) {
    if (row->key && search->found.count < search->limit &&
        process_time(search->process, row->ticks) <= search->time_ns && freed_ns >= search->time_ns)
        *VECTOR_PUSH(search->found) = (struct held){*row, freed_ns};
}

static struct allocation_row decode_freed(struct payload numbers) {
    struct allocation_row row = {.key = payload_take(&numbers)};
    row.bytes = payload_take(&numbers);
    row.mapped = payload_take(&numbers);
    row.call_id = payload_take(&numbers);
    row.ticks = payload_take(&numbers);
    row.site = (uint32_t)payload_take(&numbers);
    row.function_plus_one = (uint16_t)payload_take(&numbers);
    row.pool = (uint16_t)payload_take(&numbers);
    return row;
}

static void search_lane(struct search *search, const struct lane *lane, struct block *scratch) {
    struct process *process = search->process;
    struct cursor cursor = {.lane = lane, .next_piece = process_piece_at(process, lane, search->time_ns)};
    while (cursor_next_piece(&cursor, scratch, &process->file.damage)) {
        for (struct event event; events_next(&cursor.events, &event);) {
            if (event.tag != EVENT_FREED)
                continue;
            struct allocation_row row = decode_freed(event_payload(&event));
            consider(search, &row, process_time(process, event.ticks));
        }
    }
}

static int compare_ages(const void *left, const void *right) {
    const struct held *a = left, *b = right;
    return a->row.ticks != b->row.ticks ? COMPARE(a->row.ticks, b->row.ticks) : COMPARE(b->freed_ns, a->freed_ns);
}

struct held_list held_at(struct process *process, int64_t time_ns, size_t limit) {
    struct search search = {process, time_ns, limit, {0}};
    struct block scratch = {0};
    for (size_t i = 0; i < process->kinds.allocations.count; i++)
        consider(&search, process->kinds.allocations.items[i], INT64_MAX);
    for (size_t i = 0; i < process->lanes.all.count; i++)
        search_lane(&search, &process->lanes.all.items[i], &scratch);
    block_free(&scratch);
    VECTOR_SORT(search.found, compare_ages);
    return search.found;
}
