#include "tools/base/message.h"
#include "tools/base/progress.h"
#include "tools/commands/command.h"
#include "tools/export/prometheus.h"
#include "tools/export/tables.h"
#include "tools/export/timeline.h"
#include "tools/render/csv.h"
#include "tools/render/database.h"
#include "tools/render/output_file.h"
#include "tools/render/units.h"
#include "tools/views/process_view.h"

#include <sys/stat.h>
#include <unistd.h>

enum {
    LARGE_TIMELINE_BYTES = 1 << 30
};

static const char *format, *output, *table;
static bool has_bookkeeping;

static const char *format_of_name(const char *path) {
    static const char *const formats[][2] = {{".pftrace", "perfetto"}, {".perfetto-trace", "perfetto"},
                                             {".sqlite", "sqlite"},    {".db", "sqlite"},
                                             {".csv", "csv"},          {".prom", "prometheus"}};
    const char *suffix = path ? strrchr(path, '.') : NULL;
    for (size_t i = 0; suffix && i < COUNT_OF(formats); i++)
        if (strcmp(suffix, formats[i][0]) == 0)
            return formats[i][1];
    return NULL;
}

static bool is_format(const char *name) {
    return strcmp(format, name) == 0;
}

static void check_options(void) {
    format = format ? format : format_of_name(output);
    if (!format)
        fail("export needs --format perfetto, sqlite, csv or prometheus, or -o with a name that ends in .pftrace, "
             ".sqlite, .csv or .prom");
    bool is_text = is_format("csv") || is_format("prometheus");
    if (!output && is_text)
        output = "-";
    if (!output || (!is_text && strcmp(output, "-") == 0 && isatty(STDOUT_FILENO)))
        fail("--format %s needs a file: -o run.%s", format, is_format("sqlite") ? "sqlite" : "pftrace");
    if (table && !is_format("csv"))
        fail("--table is for --format csv: SQLite gets every table");
}

static void export_perfetto(const struct runs *runs) {
    struct perfetto perfetto;
    perfetto_init(&perfetto, output_open(output));
    for (size_t i = 0; i < runs->count; i++)
        timeline_export(&perfetto, runs->items[i], has_bookkeeping,
                        time_clamp((__int128)runs->items[i]->start_realtime_ns - runs->items[0]->start_realtime_ns));
    perfetto_finish(&perfetto);
    output_close(perfetto.file);
}

static void export_sqlite(const struct runs *runs) {
    struct database database;
    struct sheet_sink sink = database_begin(&database, output);
    tables_export(&sink, runs, NULL);
    database_finish(&database);
}

static void export_csv(const struct runs *runs) {
    struct csv csv;
    struct sheet_sink sink = csv_begin(&csv, output_open(output));
    tables_export(&sink, runs, table ? table : "calls");
    csv_finish(&csv);
    output_close(csv.file);
}

static void export_prometheus(const struct runs *runs) {
    FILE *file = output_open(output);
    prometheus_export(file, runs);
    output_close(file);
}

static void tell_of_file(void) {
    struct stat status;
    if (strcmp(output, "-") == 0 || stat(output, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    warn("wrote %s (%s)%s", output, unit_bytes(status.st_size).text,
         !is_format("perfetto")                  ? ""
         : status.st_size < LARGE_TIMELINE_BYTES ? ": open it at https://ui.perfetto.dev"
                                                 : ", which is much for a browser: --since and --until choose a part");
}

static int execute_export(const struct invocation *invocation) {
    struct runs runs;
    uint64_t bytes = 0;
    check_options();
    command_find_runs(&runs, &invocation->selection);
    for (size_t i = 0; i < runs.count; i++) {
        stretch_apply(&invocation->stretch, runs.items[i]);
        bytes += run_file_bytes(runs.items[i]);
    }
    /* The line would get among the rows, or into a pager. */
    progress_start(strcmp(output, "-") == 0 && lseek(STDOUT_FILENO, 0, SEEK_CUR) < 0 ? 0 : bytes);
    (is_format("perfetto") ? export_perfetto
     : is_format("sqlite") ? export_sqlite
     : is_format("csv")    ? export_csv
                           : export_prometheus)(&runs);
    progress_start(0);
    /* A job that runs every few seconds should not fill a log. */
    if (!is_format("prometheus")) {
        for (size_t i = 0; i < runs.count; i++)
            run_warn_of_caveats(runs.items[i]);
        tell_of_file();
    }
    runs_free(&runs);
    return 0;
}

static const struct option options[] = {
    {"format", 'f', OPTION_CHOICE, &format, "perfetto|sqlite|csv|prometheus", "by default, what the file's name says"},
    {"output", 'o', OPTION_TEXT, &output, "FILE", "where to write; text goes to standard output without it"},
    {"table", 't', OPTION_CHOICE, &table, EXPORTED_NAMES, "which one CSV gets (default calls)"},
    {"all", 'a', OPTION_FLAG, &has_bookkeeping, NULL, "a timeline with bookkeeping such as cudaGetDevice too"},
    {0},
};

const struct command export_command = {
    .name = "export",
    .summary = "the trace as a Perfetto timeline, an SQLite database, CSV or Prometheus metrics",
    .operands = "[TRACE...]",
    .details =
        "The timeline has tracks for threads, streams, NVTX ranges and memory, with arrows from launches to "
        "kernels. SQLite gets every table, and CSV one of them. Prometheus gets the current figures of a running job.\n"
        "The file appears only when it is complete.",
    .flags = COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .execute = execute_export,
};
