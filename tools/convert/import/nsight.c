/* Reads the tables that `nsys export --type sqlite` writes. */
#include "tools/base/text.h"
#include "tools/convert/import/database.h"
#include "tools/convert/import/sources.h"
#include "tools/trace/limits.h"

#include <ctype.h>

enum {
    ID_BITS = 24, /* a global id is a machine, a pid and a tid */
    NVTX_MARK = 34,
    NVTX_PUSHED_RANGE = 59,
    NVTX_STARTED_RANGE = 60,
    NVTXT_PUSHED_RANGE = 70,
    NVTXT_STARTED_RANGE = 71,
};

struct reading {
    struct recording *recording;
    struct foreign_database database;
    struct map strings; /* a text_id by the file's own id */
};

static struct table_rows open_table(struct reading *reading, const char *table, const char *columns) {
    return table_rows_open(&reading->database, table, columns);
}

static bool next(struct reading *reading, struct table_rows *rows) {
    return table_rows_next(rows, reading->recording->problem);
}

static uint32_t low_id(int64_t global) {
    return (uint32_t)((uint64_t)global & ((1 << ID_BITS) - 1));
}

static struct recorded_process *process_of(struct reading *reading, int64_t global) {
    return recording_process(reading->recording, low_id(global >> ID_BITS));
}

static void read_strings(struct reading *reading) {
    for (struct table_rows rows = open_table(reading, "StringIds", "id,value"); next(reading, &rows);) {
        uintptr_t id = recording_keep(reading->recording, span_of(table_rows_text(&rows, 1)));
        if (id && reading->strings.count < LIMIT_RECORDS)
            map_put(&reading->strings, (uint64_t)table_rows_number(&rows, 0, 0), (void *)id);
    }
}

static text_id string_in(const struct reading *reading, const struct table_rows *rows, int column) {
    return (text_id)(uintptr_t)map_get(&reading->strings, (uint64_t)table_rows_number(rows, column, -1));
}

static enum copy_side side_of(int64_t memory_kind) {
    static const enum copy_side sides[] = {SIDE_PAGEABLE, SIDE_PINNED,  SIDE_DEVICE,
                                           SIDE_DEVICE,   SIDE_UNKNOWN, SIDE_DEVICE};
    return (uint64_t)memory_kind < COUNT_OF(sides) ? sides[memory_kind] : SIDE_UNKNOWN;
}

static void read_work(struct reading *reading, const char *table, enum activity_kind kind) {
    enum {
        START,
        END,
        PROCESS,
        DEVICE,
        STREAM,
        CORRELATION,
        BYTES,
        FROM,
        TO,
        MANGLED,
        NAME,
        SHORT_NAME,
        GRID,
        BLOCK = GRID + 3
    };
    const char *columns = "start,end,globalPid,deviceId,streamId,correlationId,bytes,srcKind,dstKind,mangledName,"
                          "demangledName,shortName,gridX,gridY,gridZ,blockX,blockY,blockZ";
    for (struct table_rows rows = open_table(reading, table, columns); next(reading, &rows);) {
        uint64_t device = (uint64_t)table_rows_number(&rows, DEVICE, -1);
        struct recorded_work work = {.start_ns = table_rows_number(&rows, START, 0),
                                     .end_ns = table_rows_number(&rows, END, 0),
                                     .correlation = (uint64_t)table_rows_number(&rows, CORRELATION, 0),
                                     .bytes = (uint64_t)table_rows_number(&rows, BYTES, 0),
                                     .stream = (uint32_t)table_rows_number(&rows, STREAM, 0),
                                     .device_plus_one = device < LIMIT_DEVICES ? (uint16_t)(device + 1) : 0,
                                     .kind = kind,
                                     .from_side = side_of(table_rows_number(&rows, FROM, -1)),
                                     .to_side = side_of(table_rows_number(&rows, TO, -1))};
        for (int column = MANGLED; column <= SHORT_NAME && !work.name; column++)
            work.name = string_in(reading, &rows, column);
        for (int axis = 0; axis < 3; axis++) {
            work.grid[axis] = (uint32_t)table_rows_number(&rows, GRID + axis, 0);
            work.block[axis] = (uint32_t)table_rows_number(&rows, BLOCK + axis, 0);
        }
        recording_add_work(reading->recording, process_of(reading, table_rows_number(&rows, PROCESS, 0)), work);
    }
}

/* CUPTI adds the release that a function came in, as in "_v7000". */
static struct span without_release(const char *name) {
    size_t length = strlen(name), stem = length;
    while (stem && isdigit((uint8_t)name[stem - 1]))
        stem--;
    return (struct span){name,
                         length - stem >= 4 && stem > 2 && !strncmp(name + stem - 2, "_v", 2) ? stem - 2 : length};
}

static void read_calls(struct reading *reading, const char *table) {
    enum {
        START,
        END,
        THREAD,
        CORRELATION,
        NAME,
        STATUS
    };
    struct recording *recording = reading->recording;
    const char *columns = "start,end,globalTid,correlationId,nameId,returnValue";
    for (struct table_rows rows = open_table(reading, table, columns); next(reading, &rows);) {
        int64_t thread = table_rows_number(&rows, THREAD, 0);
        struct span name = without_release(recording_text(recording, string_in(reading, &rows, NAME)));
        recording_add_call(recording, process_of(reading, thread), low_id(thread),
                           (struct recorded_call){.start_ns = table_rows_number(&rows, START, 0),
                                                  .end_ns = table_rows_number(&rows, END, 0),
                                                  .correlation = (uint64_t)table_rows_number(&rows, CORRELATION, 0),
                                                  .name = recording_keep(recording, name),
                                                  .status = (uint32_t)table_rows_number(&rows, STATUS, 0)});
    }
}

static const char *after(const char *text, const char *label) {
    const char *found = strstr(text, label);
    return found ? found + strlen(label) : NULL;
}

/* PyTorch's emit_nvtx() writes "aten::mm, seq = 3, op_id = 12, sizes = [[8, 4], [4, 2]], input_op_ids = ...". */
static void name_scope(struct recording *recording, struct recorded_scope *scope, const char *text) {
    const char *sequence = after(text, ", seq = "), *sizes = after(text, ", sizes = ");
    struct span name = span_of(text), rest = name;
    if (sequence || sizes || after(text, ", op_id = ")) {
        name = span_cut(&rest, ',');
        scope->sort = scope_sort_by_name(name);
        scope->sequence_plus_one = sequence ? (uint32_t)span_number(span_of(sequence)) + 1 : 0;
        recording->is_of_pytorch = true;
    }
    scope->name = recording_keep(recording, name);
    struct text shapes = {0};
    for (int depth = 0; sizes && *sizes && (depth || !shapes.length); sizes++) {
        depth += (*sizes == '[') - (*sizes == ']');
        if (*sizes != ' ')
            text_add_char(&shapes, *sizes);
    }
    scope->inputs = recording_inputs(recording, (struct span[INPUTS]){text_span(&shapes)});
    text_free(&shapes);
}

static void read_ranges(struct reading *reading) {
    enum {
        START,
        END,
        THREAD,
        TYPE,
        TEXT,
        TEXT_ID
    };
    struct recording *recording = reading->recording;
    const char *columns = "start,end,globalTid,eventType,text,textId";
    for (struct table_rows rows = open_table(reading, "NVTX_EVENTS", columns); next(reading, &rows);) {
        int64_t type = table_rows_number(&rows, TYPE, NVTX_PUSHED_RANGE), thread = table_rows_number(&rows, THREAD, 0);
        bool is_range = type == NVTX_PUSHED_RANGE || type == NVTX_STARTED_RANGE || type == NVTXT_PUSHED_RANGE ||
                        type == NVTXT_STARTED_RANGE;
        struct recorded_scope scope = {.start_ns = table_rows_number(&rows, START, 0),
                                       .end_ns = table_rows_number(&rows, is_range ? END : START, INT64_MIN),
                                       .sort = is_range ? SCOPE_RANGE : SCOPE_MARK};
        if ((!is_range && type != NVTX_MARK) || scope.end_ns == INT64_MIN)
            continue;
        const char *text = table_rows_text(&rows, TEXT);
        name_scope(recording, &scope, *text ? text : recording_text(recording, string_in(reading, &rows, TEXT_ID)));
        recording_add_scope(recording, process_of(reading, thread), low_id(thread), scope);
    }
}

static void read_devices(struct reading *reading) {
    enum {
        CUDA_INDEX,
        ID,
        NAME,
        MAJOR,
        MINOR,
        MEMORY,
        MULTIPROCESSORS
    };
    struct recording *recording = reading->recording;
    const char *columns = "cuDevice,id,name,computeMajor,computeMinor,totalMemory,smCount";
    for (struct table_rows rows = open_table(reading, "TARGET_INFO_GPU", columns);
         table_rows_next(&rows, recording->devices.count == LIMIT_DEVICES);)
        *VECTOR_PUSH(recording->devices) =
            (struct recorded_device){table_rows_number(&rows, CUDA_INDEX, table_rows_number(&rows, ID, 0)),
                                     table_rows_number(&rows, MAJOR, 0),
                                     table_rows_number(&rows, MINOR, 0),
                                     table_rows_number(&rows, MEMORY, 0),
                                     table_rows_number(&rows, MULTIPROCESSORS, 0),
                                     recording_keep(recording, span_of(table_rows_text(&rows, NAME)))};
}

static void read_facts(struct reading *reading) {
    struct recording *recording = reading->recording;
    struct table_rows rows = open_table(reading, "TARGET_INFO_SESSION_START_TIME", "utcEpochNs");
    while (next(reading, &rows))
        recording->epoch_ns = table_rows_number(&rows, 0, 0);
    for (rows = open_table(reading, "TARGET_INFO_SYSTEM_ENV", "name,value"); next(reading, &rows);)
        if (!strcasecmp(table_rows_text(&rows, 0), "Hostname"))
            recording->host = recording_keep(recording, span_of(table_rows_text(&rows, 1)));
    for (rows = open_table(reading, "PROCESSES", "pid,name"); next(reading, &rows);)
        for (size_t i = 0; i < recording->processes.count; i++)
            if (recording->processes.items[i]->pid == table_rows_number(&rows, 0, -1))
                recording->processes.items[i]->program = recording_keep(recording, span_of(table_rows_text(&rows, 1)));
}

void nsight_read(struct recording *recording, int descriptor, bool is_gzipped) {
    struct reading reading = {.recording = recording};
    recording->recorder = "Nsight Systems";
    recording->has_statuses = true;
    if (!(recording->problem = foreign_database_open(&reading.database, descriptor, is_gzipped))) {
        read_strings(&reading);
        read_work(&reading, "CUPTI_ACTIVITY_KIND_KERNEL", ACTIVITY_KERNEL);
        read_work(&reading, "CUPTI_ACTIVITY_KIND_MEMCPY", ACTIVITY_COPY);
        read_work(&reading, "CUPTI_ACTIVITY_KIND_MEMSET", ACTIVITY_MEMSET);
        read_work(&reading, "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", ACTIVITY_SPAN);
        read_calls(&reading, "CUPTI_ACTIVITY_KIND_RUNTIME");
        if (!recording->records)
            recording_refuse(recording, reading.database.is_damaged
                                            ? "is cut short or damaged before its first CUDA call or kernel"
                                            : "is an SQLite file, but has no CUDA call or kernel of Nsight Systems': "
                                              "record with `nsys profile --trace=cuda,nvtx`");
        read_ranges(&reading);
        read_devices(&reading);
        read_facts(&reading);
    }
    recording->is_cut_short = reading.database.is_damaged;
    foreign_database_close(&reading.database);
    map_free(&reading.strings, NULL);
}
