/* A stranger's SQLite file. It is only read, nothing in its schema is run, and the work on it is bounded. */
#pragma once

#include "tools/trace/spool.h"

#include <sqlite3.h>
#include <stddef.h>

enum {
    MOST_COLUMNS = 24
};

struct foreign_database {
    sqlite3 *handle;
    struct spooled unpacked;
    uint8_t *mapping;
    size_t mapped;
    int64_t budget;
    bool is_damaged; /* a table could not be read to its end */
};

/* Returns NULL, or why it failed, to follow a path. It is to be closed either way. */
char *foreign_database_open(struct foreign_database *database, int descriptor, bool is_gzipped);
void foreign_database_close(struct foreign_database *database);

/* The rows of one table. Releases differ in their columns, so one that is missing reads as NULL. */
struct table_rows {
    struct foreign_database *database;
    sqlite3_stmt *statement;
    int columns[MOST_COLUMNS];
};

/* `columns` are names with "," between them, and are then known by their places. A missing table has no rows. */
struct table_rows table_rows_open(struct foreign_database *database, const char *table, const char *columns);

/* Closes them at their end, or if `stops` is set. */
bool table_rows_next(struct table_rows *rows, bool stops);

int64_t table_rows_number(const struct table_rows *rows, int column, int64_t absent);
const char *table_rows_text(const struct table_rows *rows, int column); /* empty for NULL */
