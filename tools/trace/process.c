#include "tools/trace/process.h"

#include "tools/base/clock.h"
#include "tools/base/text.h"
#include "tools/trace/job.h"
#include "tools/trace/kept.h"
#include "tools/trace/limits.h"
#include "tools/trace/liveness.h"

enum {
    SNAPSHOT_ATTEMPTS = 5,
    MAX_NS_PER_TICK = 1 << 20,
};

static struct note *read_identity(struct trace_file *file) {
    struct damage known = file->damage;
    struct streams streams;
    struct block block = {0};
    streams_open(&streams, file, LIMIT_IDENTITY_SLOTS);
    struct note *note = block_load(&block, &streams.notes, 0) ? note_from_block(&block) : NULL;
    block_free(&block);
    streams_close(&streams);
    file->damage = known; /* process_load judges, with all slots in view */
    if (note && note_is(note, NOTE(process)))
        return note;
    free(note);
    return NULL;
}

static const char *identity_text(const struct process *process, const struct text_field *key) {
    const char *text = note_text(process->identity, key);
    return text ? text : "unknown";
}

static struct process *identify(struct trace_file file) {
    struct process *process = allocate(sizeof *process);
    process->file = file;
    process->identity = read_identity(&process->file);
    process->pid = process->file.header.pid;
    process->host = identity_text(process, FIELD(process, host));
    process->program = identity_text(process, FIELD(process, program));
    process->rank = job_rank(process->identity);
    return process;
}

struct process *process_open(const char *path, char **problem) {
    struct trace_file file;
    return (*problem = trace_file_open(&file, path)) ? NULL : identify(file);
}

struct process *process_open_spooled(const char *path, struct spooled bytes) {
    struct trace_file file = {.path = string_copy(path), .size = bytes.size, .packing = {true, true, bytes}};
    trace_file_refresh(&file);
    return identify(file);
}

void process_close(struct process *process) {
    while (process->loads)
        process_unload(process);
    trace_file_close(&process->file);
    gaps_free(&process->gaps);
    free(process->rhythm);
    free(process->numbered);
    free(process->warning);
    free(process->blindness);
    free(process->identity);
    free(process);
}

enum process_state process_find_state(const struct process *process) {
    switch (process->file.header.ending) {
    case ENDING_EXIT:
        return PROCESS_EXITED;
    case ENDING_SIGNAL:
        return PROCESS_SIGNALLED;
    case ENDING_EXEC:
        return PROCESS_REPLACED;
    case ENDING_IMPORTED:
        return PROCESS_IMPORTED;
    default:
        return liveness_ask(process);
    }
}

/* A crash note comes before the ending, and a process that lives on may yet take it back. */
static void set_state(struct process *process) {
    process->state = process_find_state(process);
    if (!process->catalog.crash || process->file.header.ending != ENDING_UNKNOWN)
        return;
    if (process->state == PROCESS_RUNNING) {
        process->catalog.crash = NULL;
    } else {
        process->state = PROCESS_SIGNALLED;
        process->file.header.ending_code = (int32_t)note_number(process->catalog.crash, FIELD(crash, signal), 0);
    }
}

uint64_t tick_rate_between(struct clock_pair start, struct clock_pair latest) {
    const uint64_t one_to_one = (uint64_t)1 << 32;
    if (latest.ticks <= start.ticks || latest.monotonic_ns <= start.monotonic_ns)
        return one_to_one;
    unsigned __int128 rate =
        ((unsigned __int128)(latest.monotonic_ns - start.monotonic_ns) << 32) / (latest.ticks - start.ticks);
    return rate >> 32 < MAX_NS_PER_TICK ? (uint64_t)rate : one_to_one;
}

static void set_clock(struct process *process) {
    const struct file_header *header = &process->file.header;
    struct clock_pair start = header->start, latest = header->latest;
    if (process->lanes.latest.monotonic_ns > latest.monotonic_ns)
        latest = process->lanes.latest;
    process->tick_rate = tick_rate_between(start, latest);
    uint64_t end =
        header->ending_monotonic_ns > latest.monotonic_ns ? header->ending_monotonic_ns : latest.monotonic_ns;
    uint64_t now = (uint64_t)clock_now_ns();
    process->is_suspended = process->state == PROCESS_RUNNING && liveness_is_suspended(process, now);
    if (process->state == PROCESS_RUNNING && !process->is_suspended)
        end = now;
    process->end_ns = process->start_ns + (end > start.monotonic_ns ? time_clamp(end - start.monotonic_ns) : 0);
}

/* Fails if the size cap of a running process reused slots meanwhile. */
static bool index_events(struct process *process) {
    struct trace_file *file = &process->file;
    lanes_copy_buffers(&process->lanes, file);
    trace_file_refresh(file);
    streams_open(&process->streams, file, LIMIT_SLOTS);
    lanes_index(&process->lanes, &process->streams);
    struct file_header now = file->header;
    trace_file_read(file, 0, &now, sizeof now);
    return !damage_exists(&file->damage) || now.ring_start == file->header.ring_start;
}

uint64_t process_find_id_base(struct process *process) {
    if (!trace_file_has(&process->file, QUIRK_IDS_RUN_ON))
        return process->id_base;
    process->id_base = 0;
    for (struct process *earlier = process->earlier; earlier; earlier = earlier->earlier) {
        if (!earlier->loads && !earlier->file.conversion.is_done)
            trace_file_prepare(&earlier->file);
        process->id_base += earlier->file.header.id_count % IDS_PER_PROCESS;
    }
    return process->id_base;
}

static char *describe_blindness(const struct catalog *catalog) {
    enum {
        MOST_HOOKS = 4
    };
    struct text text = {0};
    const struct note *note;
    for (size_t at = 0, count = 0; count < MOST_HOOKS && (note = catalog_next(catalog, NOTE(hook_off), &at)); count++) {
        const char *lacks = note_text(note, FIELD(hook_off, lacks)), *reason = note_text(note, FIELD(hook_off, reason)),
                   *framework = note_text(note, FIELD(hook_off, framework));
        if (lacks && framework && reason)
            text_format(&text, "%s%.60s in this %.20s, since %.100s", text.length ? "; nor " : "", lacks, framework,
                        reason);
    }
    return text.length ? text_take(&text) : NULL;
}

void process_load(struct process *process) {
    if (process->loads++)
        return;
    trace_file_prepare(&process->file);
    process_find_id_base(process);
    struct damage known = process->file.damage;
    for (int attempt = 1; !index_events(process) && attempt < SNAPSHOT_ATTEMPTS; attempt++) {
        lanes_free(&process->lanes);
        streams_close(&process->streams);
        process->file.damage = known;
    }
    kinds_read(&process->kinds, &process->streams.table);
    catalog_read(&process->catalog, &process->streams.notes);
    process->catalog.process = process;
    kinds_link(&process->kinds, &process->catalog);
    set_state(process);
    process->was_paused = process->file.header.paused || catalog_last(&process->catalog, NOTE(pause));
    const char *warning = note_text(catalog_last(&process->catalog, NOTE(warning)), FIELD(warning, text));
    if (warning && !process->warning)
        process->warning = string_format("%.300s", warning);
    if (!process->blindness)
        process->blindness = describe_blindness(&process->catalog);
    set_clock(process);
    gaps_find(process);
}

void process_unload(struct process *process) {
    if (--process->loads)
        return;
    kept_free(process->kept);
    process->kept = NULL;
    kinds_free(&process->kinds);
    catalog_free(&process->catalog);
    lanes_free(&process->lanes);
    streams_close(&process->streams);
}

size_t process_piece_at(const struct process *process, const struct lane *lane, int64_t time_ns) {
    size_t piece = lane->pieces.count;
    while (piece && process_time(process, lane->pieces.items[piece - 1].ticks) >= time_ns)
        piece--;
    return piece - (piece > 0);
}
