/*
 * One traced process. Its identity is always there. Its catalog and lanes are there between process_load and
 * process_unload, so that a command can go through a thousand ranks with one in memory.
 *
 * Every time in the reader is in nanoseconds since the start of the run.
 */
#pragma once

#include "tools/trace/catalog.h"
#include "tools/trace/gaps.h"
#include "tools/trace/kinds.h"
#include "tools/trace/lanes.h"

enum {
    NO_RANK = -1
};

enum process_state {
    PROCESS_UNKNOWN, /* it recorded no ending, and may be running where it cannot be seen from here */
    PROCESS_RUNNING,
    PROCESS_EXITED,    /* file.header.ending_code is the status */
    PROCESS_SIGNALLED, /* file.header.ending_code is the signal */
    PROCESS_REPLACED,  /* by exec */
    PROCESS_VANISHED,  /* it recorded no ending, and is gone: by a signal, or by a raw exit_group */
    PROCESS_IMPORTED,  /* another profiler recorded a part of its life */
};

/* The part of a process that is wanted. All zeros is the whole. See analysis/window.h. */
struct window {
    bool is_set;
    int64_t since_ns, until_ns;   /* both included */
    bool takes_overlaps;          /* a call that lasts into it counts too */
    size_t last_blocks;           /* if not 0, no reader sees more of a lane */
    bool numbers_steps;           /* the steps outside it are found too, without their figures */
    const struct steps *numbered; /* with that, those of an earlier pass, which spare it the search; or NULL */
};

#define EMPTY_WINDOW ((struct window){.is_set = true, .since_ns = INT64_MAX, .until_ns = INT64_MIN})

static inline bool window_overlaps(struct window window, int64_t start_ns, int64_t end_ns) {
    return !window.is_set || (start_ns <= window.until_ns && end_ns >= window.since_ns);
}

static inline bool window_has(struct window window, int64_t time_ns) {
    return window_overlaps(window, time_ns, time_ns);
}

struct process {
    struct trace_file file;
    struct note *identity; /* the `process` note; NULL if it is damaged */
    uint32_t pid;
    const char *host, *program; /* "unknown" if they are */
    int rank;

    int64_t start_ns;
    struct process *earlier; /* the one before it in its run, whether or not --rank chose that */
    const struct run *run;
    const struct process *parent; /* NULL unless that left a trace in the run */
    uint64_t id_base;             /* the id before its first: its calls follow those of the earlier processes */
    struct window window;
    const char *step_at; /* the place that the user says its steps begin at, or NULL */

    /* While loaded. Those from `state` on keep their values afterwards. */
    unsigned loads;
    struct streams streams;
    struct catalog catalog;
    struct lanes lanes;
    struct kinds kinds;
    struct kept *kept; /* NULL until a reader has seen all events: see kept.h */
    enum process_state state;
    int64_t end_ns;     /* its ending; now, if it is running; else the last time that it is known to have lived */
    uint64_t tick_rate; /* nanoseconds in 2^32 ticks */
    bool was_paused;
    bool is_suspended; /* it is running but stands still, and `end_ns` is when it stopped */
    struct gaps gaps;
    void *rhythm;           /* analysis/step_rhythm.c keeps it here. Released with free() */
    struct steps *numbered; /* the same for analysis/step_window.c */
    char *blindness;        /* what the hooks that stayed off would have shown, and why; or NULL */
    char *warning;          /* the last that the tracer gave, or NULL */
};

/* Reads the header and the identity. On failure gives NULL, and the reason as trace_file_open does. */
struct process *process_open(const char *path, char **problem);

/* The same for a trace that was made from the file at `path`. */
struct process *process_open_spooled(const char *path, struct spooled bytes);
void process_close(struct process *process);

/* Takes a snapshot of the file, which may be growing. The calls nest: only the outermost pair does anything. */
void process_load(struct process *process);
void process_unload(struct process *process);

/* Each process has a range of ids of its own, so that none moves while a job runs. */
#define IDS_PER_PROCESS 1000000000000ULL

/* Sets `id_base`, which in a converted trace may take reading the earlier processes, and returns it. */
uint64_t process_find_id_base(struct process *process);

/* Asks this machine whether the process is alive, if it recorded no ending. Needs no load. */
enum process_state process_find_state(const struct process *process);

static inline bool process_is_imported(const struct process *process) {
    return process->file.header.ending == ENDING_IMPORTED;
}

/* Whether a framework has marked its steps. It must be loaded. */
static inline bool process_has_marked_steps(const struct process *process) {
    return catalog_next(&process->catalog, NOTE(steps), &(size_t){0});
}

/* What marks its steps, as in analysis/step_mark.h, or NULL. */
static inline const char *process_step_mark(const struct process *process) {
    bool is_known = note_text(process->identity, FIELD(process, steps)) || process_has_marked_steps(process);
    return process->step_at ? process->step_at : is_known ? STEP_RANGE : NULL;
}

static inline bool process_lacks_dropped_work(const struct process *process) {
    return trace_file_has(&process->file, QUIRK_ONLY_TOTALS) && process->file.header.dropped_calls;
}

/* Nanoseconds in 2^32 ticks. */
uint64_t tick_rate_between(struct clock_pair start, struct clock_pair latest);

/* Keeps absurd times small enough to add and subtract. */
static inline int64_t time_clamp(__int128 ns) {
    const int64_t limit = (int64_t)1 << 60;
    if (__builtin_expect(ns == (int64_t)ns && (uint64_t)ns + limit <= 2 * (uint64_t)limit, 1))
        return (int64_t)ns;
    return ns < 0 ? -limit : limit;
}

static inline int64_t process_duration(const struct process *process, int64_t ticks) {
    __int128 ns = (__int128)ticks * (int64_t)process->tick_rate >> 32;
    return __builtin_expect((unsigned __int128)ns >> 60 == 0, 1) ? (int64_t)ns : time_clamp(ns);
}

static inline int64_t process_ticks_ns(const struct process *process, uint64_t ticks) {
    return process_duration(process, (int64_t)(ticks & INT64_MAX));
}

static inline int64_t process_time(const struct process *process, uint64_t ticks) {
    return process->start_ns + process_duration(process, (int64_t)(ticks - process->file.header.start.ticks));
}

/* From when on calls may have taken the short path, or INT64_MAX. */
static inline int64_t process_short_ns(const struct process *process) {
    return process->file.header.short_ticks ? process_time(process, process->file.header.short_ticks) : INT64_MAX;
}

/* The last piece of a lane that starts before this time, or else the first. */
size_t process_piece_at(const struct process *process, const struct lane *lane, int64_t time_ns);
