#include "tools/trace/kinds.h"

#include "tools/trace/limits.h"
#include "tools/trace/makeup.h"
#include "tools/trace/process.h"

static size_t least_size(const struct row_header *row) {
    const struct kind_row *kind = (const struct kind_row *)row;
    if (row->sort == ROW_TENSOR_POOL)
        return sizeof(struct tensor_pool_row);
    if (row->sort == ROW_TENSORS || row->sort == ROW_LAYER_BYTES)
        return sizeof(struct tensors_row);
    if (row->sort == ROW_READING)
        return sizeof(struct reading_row);
    if (row->sort < ROW_CALL || row->sort > ROW_SAMPLE)
        return row->sort == ROW_ALLOCATION ? sizeof(struct allocation_row) : sizeof *row;
    return sizeof *kind +
           (row->size < sizeof *kind ? 0 : kind->range_count * sizeof(struct number_range) + kind->call_size);
}

/* Numbers rise through the slots, so a row can name only what has been read already, and none can name itself. */
static bool add_row(struct kinds *kinds, const struct row_header *row) {
    if (row->number < kinds->rows.count || !row->number || row->number > LIMIT_ROWS || row->size < least_size(row))
        return false;
    while (kinds->rows.count <= row->number)
        (void)VECTOR_PUSH(kinds->rows);
    struct numbered_row *numbered = &kinds->rows.items[row->number];
    numbered->row = row;
    if (row->sort == ROW_ALLOCATION)
        *VECTOR_PUSH(kinds->allocations) = (const struct allocation_row *)row;
    if (row->sort == ROW_TENSOR_POOL)
        *VECTOR_PUSH(kinds->pools) = (const struct tensor_pool_row *)row;
    if (row->sort == ROW_TENSORS || row->sort == ROW_LAYER_BYTES)
        *VECTOR_PUSH(kinds->tensors) = (const struct tensors_row *)row;
    if (row->sort == ROW_READING && kinds->readings.count < MOST_READING_ROWS)
        *VECTOR_PUSH(kinds->readings) = (const struct reading_row *)row;
    if (row->sort >= ROW_CALL && row->sort <= ROW_SAMPLE) {
        numbered->kind = allocate(sizeof *numbered->kind);
        *numbered->kind = (struct kind){.row = (const struct kind_row *)row, .index = (uint32_t)kinds->all.count};
        *VECTOR_PUSH(kinds->all) = numbered->kind;
        numbered->call = row->sort == ROW_CALL ? numbered->kind : NULL;
    }
    return true;
}

static void read_slot(struct kinds *kinds, struct trace_file *file, uint64_t offset) {
    uint8_t *slot = *VECTOR_PUSH(kinds->slots) = allocate(SLOT_SIZE + 2 * VARINT_MAX);
    size_t size = trace_file_read(file, offset, slot, SLOT_SIZE);
    for (size_t at = sizeof(struct slot_header); at + sizeof(struct row_header) <= size;) {
        const struct row_header *row = (const struct row_header *)(slot + at);
        if (!row->size)
            return;
        if (row->size % sizeof(uint64_t) || at + row->size > size || !add_row(kinds, row)) {
            *(size < SLOT_SIZE ? &file->damage.truncated : &file->damage.corrupt) = true;
            return;
        }
        at += row->size;
    }
}

void kinds_read(struct kinds *kinds, const struct stream *table) {
    *kinds = (struct kinds){0};
    table->file->damage.over_limits |= table->slots.count > LIMIT_TABLE_SLOTS;
    for (size_t i = 0; i < table->slots.count && i < LIMIT_TABLE_SLOTS; i++)
        read_slot(kinds, table->file, table->slots.items[i].file_offset);
}

static const struct function *function_of(const struct catalog *catalog, uint16_t id_plus_one) {
    return id_plus_one ? catalog_function(catalog, id_plus_one - 1U) : NULL;
}

static const struct kind *parent_of(const struct kinds *kinds, const struct kind_row *row) {
    const struct kind *parent = row->parent < row->header.number ? kinds_find_call(kinds, row->parent) : NULL;
    size_t depth = 0;
    for (const struct kind *around = parent; around; around = around->parent)
        depth++;
    return depth <= MAX_DEPTH ? parent : NULL;
}

void kinds_link(struct kinds *kinds, const struct catalog *catalog) {
    for (size_t i = 0; i < kinds->all.count; i++) {
        struct kind *kind = kinds->all.items[i];
        const struct kind_row *row = kind->row;
        struct payload call = {(const uint8_t *)(kind_ranges(kind) + row->range_count), row->call_size};
        kind->function = function_of(catalog, row->function_plus_one);
        kind->outermost = function_of(catalog, row->outermost_plus_one);
        kind->parent = parent_of(kinds, row);
        if (row->header.sort != ROW_CALL)
            continue;
        kind->function = kind->function ? kind->function : catalog->functions.items[0];
        kind->has_call = stated_next_call(&call, catalog, &kind->call) && kind->call.function == kind->function;
        if (!kind->has_call)
            kind->call = (struct stated_call){kind->function, .arguments = NO_PAYLOAD, .outputs = NO_PAYLOAD,
                                              .plan = NO_PAYLOAD, .children = NO_PAYLOAD};
    }
    makeups_link(kinds);
}

void kinds_free(struct kinds *kinds) {
    for (size_t i = 0; i < kinds->slots.count; i++)
        free(kinds->slots.items[i]);
    for (size_t i = 0; i < kinds->all.count; i++) {
        makeup_free(kinds->all.items[i]->makeup);
        free(kinds->all.items[i]);
    }
    free(kinds->slots.items);
    free(kinds->rows.items);
    free(kinds->all.items);
    free(kinds->allocations.items);
    free(kinds->pools.items);
    free(kinds->tensors.items);
    free(kinds->readings.items);
    *kinds = (struct kinds){0};
}

struct payload kinds_object(const struct kinds *kinds, uint64_t number) {
    const struct row_header *row = number < kinds->rows.count ? kinds->rows.items[number].row : NULL;
    return row && row->sort == ROW_OBJECT ? (struct payload){(const uint8_t *)(row + 1), row->size - sizeof *row}
                                          : NO_PAYLOAD;
}

struct call kind_as_call(const struct kind *kind) {
    struct call call = stated_as_call(&kind->call);
    uint64_t first_id = kind->row->first_id % IDS_PER_PROCESS;
    call.kind = kind;
    call.id = first_id ? kind->function->catalog->process->id_base + first_id : 0;
    call.site = kind->row->site;
    call.kernel = (int64_t)kind->row->kernel_plus_one - 1;
    call.device = kind_device(kind) < 0 && kind->function->signature->family != FAMILY_DRIVER ? 0 : kind_device(kind);
    call.captured = kind_is(kind, KIND_CAPTURED);
    return call;
}
