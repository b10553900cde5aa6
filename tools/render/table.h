/* A table is one array of columns. Text, JSON, CSV, SQLite, the report, --sort and docs/fields.md all come from it. */
#pragma once

#include "tools/base/alloc.h"
#include "tools/render/cell.h"
#include "tools/render/terminal.h"

enum unit {
    UNIT_TEXT,
    UNIT_LINES, /* text whose line feeds are its own */
    UNIT_FLAG,
    UNIT_ADDRESS,
    UNIT_ID,   /* a number that names something */
    UNIT_TIME, /* nanoseconds since the start of the run */
    UNIT_COUNT,
    UNIT_BYTES,
    UNIT_DURATION,
    UNIT_REAL,
    UNIT_SHARE,   /* a real, where 1 is the whole */
    UNIT_NESTED,  /* any JSON value. Exports hold its text */
    UNIT_MEMBERS, /* keys that vary from row to row, written beside the others. Exports hold the whole row's JSON */
};

/* How a column looks to people. */
enum column_flag {
    COLUMN_RIGHT = 1,     /* numbers have it without asking */
    COLUMN_CUT_END = 2,   /* may lose its end where the terminal is narrow */
    COLUMN_CUT_START = 4, /* may lose its start, as suits a path */
    COLUMN_OPTIONAL = 8,  /* may be left out, the last one first */
    COLUMN_WRAP = 16,     /* may go on in further lines */
    COLUMN_SPARSE = 32,   /* is blank where it is unknown, and left out if it always is */
    COLUMN_NONZERO = 64,  /* the same where it is 0 */
    COLUMN_ALARM = 128,   /* has the colour of errors */
    COLUMN_CODE = 256,    /* has a fixed-width font in the report */
    COLUMN_BAR = 512,     /* is also drawn as a bar in the report */
    COLUMN_RANK = 1024,   /* ranks that are alike share a row of text, and this lists them */
    COLUMN_OWN = 2048,    /* differs even between ranks that are alike, as a pid does */
};

struct column {
    const char *key, *title;
    enum unit unit;
    struct {
        cell_getter *get;
        size_t offset; /* from the row to what `get` is given */
    } getter;
    const char *meaning; /* one line of Markdown */
    unsigned flags;

    cell_getter *show;       /* gives the cell's text for a terminal, where its unit's is not enough */
    const char *sort_words;  /* further names for --sort, as in "time|device" */
    const char *exported_as; /* its name in SQLite and CSV, where that is not the key */
};

/* A column's getter: a function of the row, a function of one of its members, or a member as it is. */
#define GET(function) .getter = {function, 0}
#define PART(type, member, function) .getter = {function, offsetof(struct type, member)}
/* clang-format off */
#define MEMBER(type, member)                                                                   \
    PART(type, member, _Generic(&((struct type *)0)->member,                                   \
        int64_t *: get_int64, uint64_t *: get_int64, uint32_t *: get_uint32, int *: get_int,   \
        bool *: get_bool, char **: get_string, const char **: get_string))
/* clang-format on */

/* Lists of columns are their keys with commas between, as --columns takes them. */
struct table {
    const char *name;
    const char *meaning; /* what a row is, and where the table appears */
    const struct column *columns;
    size_t column_count;
    const struct table *base; /* or NULL. Its columns read the same rows, and come first */
    const char *in_text;      /* what a terminal shows unless others are asked for */
    const char *in_page;      /* the same for the report */
    const char *ties;         /* what orders the rows that --sort finds equal */
    enum style (*style)(const void *whole, const void *row); /* or NULL */
};

#define COLUMNS(array) .columns = (array), .column_count = COUNT_OF(array)

struct column_list {
    const struct column **items;
    size_t count;
};

/* The columns with these keys, or with "all" every one. Ends the program if one is unknown. Release with free(items).
 */
struct column_list table_select(const struct table *table, const char *keys);

/* Ends the program unless `keys` is NULL or fit for table_select. */
void table_check_keys(const struct table *table, const char *keys);

const char *unit_name(enum unit unit);

static inline bool unit_is_number(enum unit unit) {
    return unit >= UNIT_ID && unit <= UNIT_SHARE;
}

static inline bool unit_is_real(enum unit unit) {
    return unit == UNIT_REAL || unit == UNIT_SHARE;
}

static inline const char *column_export_name(const struct column *column) {
    return column->exported_as ? column->exported_as : column->key;
}

/* The cell's text holds until its next use. */
static inline void cell_read(struct cell *cell, cell_getter *get, const void *row) {
    cell->is_known = cell->is_omitted = false;
    cell->buffer.length = 0;
    get(cell, row);
    if (cell->buffer.length)
        cell->text = text_span(&cell->buffer);
}

static inline void column_read(const struct column *column, struct cell *cell, const void *row) {
    cell_read(cell, column->getter.get, (const char *)row + column->getter.offset);
}
