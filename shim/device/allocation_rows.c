#include "shim/device/allocation_rows.h"

#include "common/count.h"
#include "shim/store/table.h"

/* Each leads to the next by its `mapped`. */
static struct allocation_row *spare;

void allocation_row_begin(struct holding *holding) {
    static const struct allocation_row blank = {.header = {sizeof blank, ROW_ALLOCATION, 0}};
    struct allocation_row *row = holding->row = spare ? spare : table_add(0, &blank.header, CLAIM_ALLOCATION);
    if (!row) {
        table_note_bound(BOUND_ALLOCATIONS);
        return;
    }
    spare = (struct allocation_row *)row->mapped;
    row->bytes = holding->bytes;
    row->mapped = holding->mapped;
    row->call_id = holding->call_id;
    row->ticks = holding->ticks;
    row->site = holding->site;
    row->function_plus_one = holding->function_plus_one;
    row->pool = (uint16_t)holding->pool;
    STORE(row->key, holding->key);
}

void allocation_row_end(const struct holding *holding, struct lane *lane) {
    const uint64_t numbers[] = {holding->key,
                                holding->bytes,
                                holding->mapped,
                                holding->call_id,
                                holding->ticks,
                                holding->site,
                                holding->function_plus_one,
                                holding->pool};
    if (lane)
        lane_event(lane, EVENT_FREED, numbers, COUNT_OF(numbers), (struct span){0});
    if (!holding->row)
        return;
    STORE(holding->row->key, 0);
    holding->row->mapped = (uintptr_t)spare;
    spare = holding->row;
}

void allocation_rows_after_fork(void) {
    spare = NULL;
}
