/* All the tables in one SQLite file, which appears when it is whole. A failure ends the program with a line. */
#pragma once

#include "tools/render/sheet.h"

struct database {
    const char *path;
    struct sqlite3 *connection;
};

struct sheet_sink database_begin(struct database *database, const char *path);
void database_finish(struct database *database);
