#include "tools/export/database.h"

#include "tools/base/alloc.h"
#include "tools/base/message.h"
#include "tools/output/output_file.h"

#include <sqlite3.h>

static void check(const struct database *database, int status) {
    if (status != SQLITE_OK && status != SQLITE_DONE)
        fail("cannot write %s: %s", database->path, sqlite3_errmsg(database->connection));
}

static void execute(const struct database *database, const char *sql) {
    check(database, sqlite3_exec(database->connection, sql, NULL, NULL, NULL));
}

static void insert_row(void *context, const struct export_row *row) {
    const struct database *database = context;
    sqlite3_stmt *insert = database->inserts[row->table];
    for (int i = 0; i < (int)row->count; i++) {
        const struct export_cell *cell = &row->cells[i];
        if (cell->kind == CELL_NULL)
            check(database, sqlite3_bind_null(insert, i + 1));
        else if (cell->kind == CELL_INTEGER)
            check(database, sqlite3_bind_int64(insert, i + 1, cell->integer));
        else
            check(database,
                  sqlite3_bind_text(insert, i + 1, row_cell_text(row, cell).text, (int)cell->length, SQLITE_STATIC));
    }
    check(database, sqlite3_step(insert));
    sqlite3_reset(insert);
}

static void create_table(struct database *database, enum table_id table) {
    struct span name = table_name(table);
    struct text sql = {0};
    text_format(&sql, "CREATE TABLE %.*s (%s)", (int)name.length, name.text, table_columns(table));
    execute(database, text_string(&sql));
    sql.length = 0;
    text_format(&sql, "INSERT INTO %.*s VALUES (?", (int)name.length, name.text);
    for (const char *comma = table_columns(table); (comma = strchr(comma + 1, ','));)
        text_add(&sql, ",?");
    text_add(&sql, ")");
    check(database, sqlite3_prepare_v2(database->connection, text_string(&sql), -1, &database->inserts[table], NULL));
    text_free(&sql);
}

struct row_sink database_begin(struct database *database, const char *path) {
    *database = (struct database){.path = path};
    const char *draft = output_begin(path);
    /* SQLite would take a name that starts with "file:" for an address. */
    char *name = string_format("%s%s", *draft == '/' ? "" : "./", draft);
    check(database, sqlite3_open_v2(name, &database->connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL));
    free(name);
    /* The draft is removed after a failure, so it needs no journal. */
    execute(database, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
    for (enum table_id table = 0; table < TABLE_COUNT; table++)
        create_table(database, table);
    return (struct row_sink){(1U << TABLE_COUNT) - 1, insert_row, database};
}

void database_finish(struct database *database) {
    for (enum table_id table = 0; table < TABLE_COUNT; table++)
        sqlite3_finalize(database->inserts[table]);
    execute(database, "COMMIT");
    check(database, sqlite3_close(database->connection));
    output_commit();
}
