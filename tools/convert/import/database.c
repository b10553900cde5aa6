#include "tools/convert/import/database.h"

#include "common/span.h"
#include "tools/base/alloc.h"
#include "tools/trace/limits.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    HEADER_SIZE = 100,
    VERSIONS_OFFSET = 18,
    PAGE_COUNT_OFFSET = 28,
    LONGEST_ROW = 4 << 20,
    STEPS_BETWEEN_LOOKS = 1 << 20,
    STEPS_FOR_A_BYTE = 16, /* a plain reading takes about one */
};

/* Also lets go of the pages that have been read, but for those with the changed header. */
static int is_over_budget(void *context) {
    struct foreign_database *database = context;
    size_t kept = 2 * (size_t)getpagesize();
    if (database->mapped > kept)
        madvise(database->mapping + kept, database->mapped - kept, MADV_DONTNEED);
    return (database->budget -= STEPS_BETWEEN_LOOKS) < 0;
}

static int allow_only_reading(void *context, int action, const char *a, const char *b, const char *c, const char *d) {
    (void)context, (void)a, (void)b, (void)c, (void)d;
    return action == SQLITE_SELECT || action == SQLITE_READ ? SQLITE_OK : SQLITE_DENY;
}

static void distrust(struct foreign_database *database) {
    sqlite3 *handle = database->handle;
    sqlite3_db_config(handle, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_drop_modules(handle, NULL);
    sqlite3_limit(handle, SQLITE_LIMIT_LENGTH, LONGEST_ROW);
    sqlite3_progress_handler(handle, STEPS_BETWEEN_LOOKS, is_over_budget, database);
    sqlite3_exec(handle, "PRAGMA cell_size_check = ON", NULL, NULL, NULL);
    sqlite3_set_authorizer(handle, allow_only_reading, NULL);
}

/*
 * SQLite gets the bytes and not the path, so it looks for no journal beside the file. The private copy of the header
 * says that there is no log. A file that was cut short is followed by zeros up to the size that its header gives,
 * since SQLite would otherwise refuse all of it.
 */
static char *load(struct foreign_database *database, int descriptor, uint64_t start, uint64_t size) {
    uint8_t header[HEADER_SIZE];
    if (size < HEADER_SIZE || pread(descriptor, header, sizeof header, (off_t)start) != sizeof header)
        return string_copy("is cut short within its header");
    uint64_t pages = 0, page_size = header[17] == 1 ? 1 << 16 : header[16] << 8, lead = start % (uint64_t)getpagesize();
    for (int i = 0; i < 4; i++)
        pages = pages << 8 | header[PAGE_COUNT_OFFSET + i];
    uint64_t whole = pages * page_size > size ? pages * page_size : size;
    if (whole >> 30 >= LIMIT_RECORDING_GIB)
        return string_format("holds more than %d GiB: record a shorter stretch", LIMIT_RECORDING_GIB);
    const int access = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_NORESERVE;
    void *room = mmap(NULL, lead + whole, access, flags | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return string_format("cannot be mapped: %s", strerror(errno));
    database->mapping = room;
    database->mapped = lead + whole;
    if (mmap(room, lead + size, access, flags | MAP_FIXED, descriptor, (off_t)(start - lead)) == MAP_FAILED)
        return string_format("cannot be mapped: %s", strerror(errno));
    memset(database->mapping + lead + VERSIONS_OFFSET, 1, 2);
    database->is_damaged = whole > size;
    database->budget = (int64_t)size * STEPS_FOR_A_BYTE;
    if (sqlite3_open_v2(":memory:", &database->handle, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, NULL) ||
        sqlite3_deserialize(database->handle, "main", database->mapping + lead, (int64_t)whole, (int64_t)whole,
                            SQLITE_DESERIALIZE_READONLY))
        return string_format("cannot be opened: %s", sqlite3_errmsg(database->handle));
    distrust(database);
    if (sqlite3_exec(database->handle, "SELECT 1 FROM sqlite_master LIMIT 1", NULL, NULL, NULL))
        return database->is_damaged ? string_copy("is cut short before the end of its list of tables")
                                    : string_format("is a damaged SQLite file: %s", sqlite3_errmsg(database->handle));
    return NULL;
}

char *foreign_database_open(struct foreign_database *database, int descriptor, bool is_gzipped) {
    struct stat status;
    *database = (struct foreign_database){0};
    if (!is_gzipped)
        return load(database, descriptor, 0, fstat(descriptor, &status) == 0 ? (uint64_t)status.st_size : 0);
    database->unpacked = spool_unpack(descriptor, (uint64_t)LIMIT_RECORDING_GIB << 30);
    if (database->unpacked.error)
        return string_format("cannot be unpacked into %s (TMPDIR): %s", spool_folder(),
                             strerror(database->unpacked.error));
    return load(database, spool_descriptor(), database->unpacked.start, database->unpacked.size);
}

void foreign_database_close(struct foreign_database *database) {
    sqlite3_close(database->handle);
    if (database->mapping)
        munmap(database->mapping, database->mapped);
    spool_release(&database->unpacked);
}

struct table_rows table_rows_open(struct foreign_database *database, const char *table, const char *columns) {
    struct table_rows rows = {.database = database};
    char *query = string_format("SELECT * FROM %s NOT INDEXED", table);
    sqlite3_prepare_v2(database->handle, query, -1, &rows.statement, NULL);
    free(query);
    struct span rest = span_of(columns);
    for (size_t i = 0; i < MOST_COLUMNS; i++) {
        struct span name = span_cut(&rest, ',');
        rows.columns[i] = sqlite3_column_count(rows.statement) - 1;
        while (rows.columns[i] >= 0 && !span_is(name, sqlite3_column_name(rows.statement, rows.columns[i])))
            rows.columns[i]--;
    }
    return rows;
}

bool table_rows_next(struct table_rows *rows, bool stops) {
    int status = rows->statement && !stops ? sqlite3_step(rows->statement) : SQLITE_DONE;
    if (status == SQLITE_ROW)
        return true;
    rows->database->is_damaged |= status != SQLITE_DONE;
    sqlite3_finalize(rows->statement);
    rows->statement = NULL;
    return false;
}

int64_t table_rows_number(const struct table_rows *rows, int column, int64_t absent) {
    int at = rows->columns[column];
    return at < 0 || sqlite3_column_type(rows->statement, at) == SQLITE_NULL
               ? absent
               : sqlite3_column_int64(rows->statement, at);
}

const char *table_rows_text(const struct table_rows *rows, int column) {
    const unsigned char *text =
        rows->columns[column] < 0 ? NULL : sqlite3_column_text(rows->statement, rows->columns[column]);
    return text ? (const char *)text : "";
}
