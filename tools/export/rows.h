/* The exported tables, and the rows that SQLite and CSV are both written from. docs/exports.md explains the columns. */
#pragma once

#include "tools/base/text.h"

enum table_id {
    TABLE_CALLS,
    TABLE_FUNCTIONS,
    TABLE_OPS,
    TABLE_KERNELS,
    TABLE_ALLOCATIONS,
    TABLE_RANGES,
    TABLE_LIBRARIES,
    TABLE_PROCESSES,
    TABLE_FINDINGS,
    TABLE_CAVEATS,
    TABLE_COUNT,
};

#define TABLE_NAMES "calls|functions|ops|kernels|allocations|ranges|libraries|processes|findings|caveats"

enum {
    MAX_COLUMNS = 32
};

struct span table_name(enum table_id table);

/* As SQL defines them: "run TEXT, id INTEGER". */
const char *table_columns(enum table_id table);

struct export_cell {
    enum {
        CELL_NULL,
        CELL_INTEGER,
        CELL_TEXT
    } kind;
    int64_t integer;
    size_t start, length; /* in the row's `texts` */
};

/* Its texts are valid UTF-8, and have no control character but the line feed. */
struct export_row {
    enum table_id table;
    struct export_cell cells[MAX_COLUMNS];
    size_t count;
    struct text texts;
};

struct row_sink {
    unsigned tables; /* a bit for each that it wants */
    void (*take)(void *context, const struct export_row *row);
    void *context;
};

/* Cells are added in the order of the columns. */
void row_start(struct export_row *row, enum table_id table);
void row_null(struct export_row *row);
void row_integer(struct export_row *row, int64_t value);
void row_optional(struct export_row *row, int64_t value); /* NULL if negative */
void row_pointer(struct export_row *row, uint64_t value);
void row_span(struct export_row *row, struct span text);
void row_text(struct export_row *row, const char *text); /* NULL for NULL */
void row_lines(struct export_row *row, struct span lines);
void row_json(struct export_row *row, struct span json); /* as output/json.h wrote it */

static inline struct span row_cell_text(const struct export_row *row, const struct export_cell *cell) {
    return cell->length ? (struct span){row->texts.bytes + cell->start, cell->length} : span_of("");
}
