/* A table made flat, one row at a time, for SQLite and CSV. */
#pragma once

#include "tools/render/table.h"

struct sheet_cell {
    const struct column *column;
    enum {
        SHEET_INTEGER,
        SHEET_REAL,
        SHEET_TEXT
    } type;
    bool is_known;
    int64_t integer;
    double real;
    size_t start, length; /* in `texts` */
};

struct sheet {
    const struct table *table;
    size_t origin_count; /* of the first cells, which say where a row comes from */
    VECTOR(struct sheet_cell) cells;
    struct json texts; /* valid UTF-8, with no control character but the line feed */
    struct cell reading;
    void *destination; /* the sink's own */
};

struct sheet_sink {
    void (*begin)(void *context, struct sheet *sheet);
    void (*take)(void *context, const struct sheet *sheet);
    void *context;
};

/* The columns of `origin` come first, in place of any of the table's that have the same names. */
void sheet_init(struct sheet *sheet, const struct table *origin, const struct table *table);
void sheet_fill(struct sheet *sheet, const void *origin, const void *whole, const void *row);
void sheet_free(struct sheet *sheet);

static inline struct span sheet_text(const struct sheet *sheet, const struct sheet_cell *cell) {
    return cell->length ? (struct span){sheet->texts.text.bytes + cell->start, cell->length} : span_of("");
}
