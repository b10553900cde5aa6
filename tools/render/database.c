#include "tools/render/database.h"

#include "tools/base/alloc.h"
#include "tools/base/message.h"
#include "tools/render/output_file.h"

#include <sqlite3.h>

static void check(const struct database *database, int status) {
    if (status != SQLITE_OK && status != SQLITE_DONE)
        fail("cannot write %s: %s", database->path, sqlite3_errmsg(database->connection));
}

static void execute(const struct database *database, const char *sql) {
    check(database, sqlite3_exec(database->connection, sql, NULL, NULL, NULL));
}

static void insert_row(void *context, const struct sheet *sheet) {
    const struct database *database = context;
    sqlite3_stmt *insert = sheet->destination;
    for (int i = 0; i < (int)sheet->cells.count; i++) {
        const struct sheet_cell *cell = &sheet->cells.items[i];
        if (!cell->is_known)
            check(database, sqlite3_bind_null(insert, i + 1));
        else if (cell->type == SHEET_INTEGER)
            check(database, sqlite3_bind_int64(insert, i + 1, cell->integer));
        else if (cell->type == SHEET_REAL)
            check(database, sqlite3_bind_double(insert, i + 1, cell->real));
        else
            check(database,
                  sqlite3_bind_text(insert, i + 1, sheet_text(sheet, cell).text, (int)cell->length, SQLITE_STATIC));
    }
    check(database, sqlite3_step(insert));
    sqlite3_reset(insert);
}

static void create_table(void *context, struct sheet *sheet) {
    static const char *const types[] = {[SHEET_INTEGER] = "INTEGER", [SHEET_REAL] = "REAL", [SHEET_TEXT] = "TEXT"};
    const struct database *database = context;
    struct text sql = {0};
    sqlite3_stmt *insert;
    text_format(&sql, "CREATE TABLE %s (", sheet->table->name);
    for (size_t i = 0; i < sheet->cells.count; i++)
        text_format(&sql, "%s\"%s\" %s", i ? ", " : "", column_export_name(sheet->cells.items[i].column),
                    types[sheet->cells.items[i].type]);
    text_add(&sql, ")");
    execute(database, text_string(&sql));
    sql.length = 0;
    text_format(&sql, "INSERT INTO %s VALUES (", sheet->table->name);
    for (size_t i = 0; i < sheet->cells.count; i++)
        text_add(&sql, i ? ",?" : "?");
    text_add(&sql, ")");
    check(database, sqlite3_prepare_v2(database->connection, text_string(&sql), -1, &insert, NULL));
    sheet->destination = insert;
    text_free(&sql);
}

struct sheet_sink database_begin(struct database *database, const char *path) {
    *database = (struct database){.path = path};
    const char *draft = output_begin(path);
    /* SQLite would take a name that starts with "file:" for an address. */
    char *name = string_format("%s%s", *draft == '/' ? "" : "./", draft);
    check(database, sqlite3_open_v2(name, &database->connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL));
    free(name);
    /* The draft is removed after a failure, so it needs no journal. */
    execute(database, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
    return (struct sheet_sink){create_table, insert_row, database};
}

void database_finish(struct database *database) {
    for (sqlite3_stmt *insert; (insert = sqlite3_next_stmt(database->connection, NULL));)
        sqlite3_finalize(insert);
    execute(database, "COMMIT");
    check(database, sqlite3_close(database->connection));
    output_commit();
}
