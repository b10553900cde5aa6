/* The bytes of a trace file. However many files are in use, the reader holds two descriptors at most. */
#pragma once

#include "common/format.h"
#include "tools/trace/spool.h"

#include <stdbool.h>
#include <stddef.h>

/* What could not be read. */
struct damage {
    bool truncated;
    bool header;      /* the fixed part of the header fails its checksum */
    bool corrupt;     /* blocks, notes or events had to be skipped */
    bool over_limits; /* see limits.h */
};

struct trace_file {
    char *path;
    uint64_t size;
    struct file_header header;
    struct damage damage;
    struct {
        bool is_packed, is_whole; /* only the start of a gzipped file is unpacked until trace_file_prepare */
        struct spooled bytes;
    } packing;
    struct {
        bool is_needed, is_done; /* until it is done, reading gives the original's bytes */
        uint64_t fingerprint;    /* of the original at the time */
        struct spooled bytes;
    } conversion;
};

enum lock_state {
    LOCK_UNKNOWN,
    LOCK_FREE,
    LOCK_HELD,
};

/* Returns NULL on success. Otherwise returns the reason, to follow the path in a message; the caller frees it. */
char *trace_file_open(struct trace_file *file, const char *path);
void trace_file_close(struct trace_file *file);

/* Unpacks and converts all of the file, where that is needed and has not been done since it last changed. */
void trace_file_prepare(struct trace_file *file);

/* Reads the size and the header again, since the process may be running. */
void trace_file_refresh(struct trace_file *file);

/* Returns how many bytes there were. */
size_t trace_file_read(const struct trace_file *file, uint64_t offset, void *bytes, size_t size);

/* Each thread keeps the file that it read last open. */
void trace_files_close_descriptor(void);

/* A file that reads as this one did before it was converted. It borrows from this one, and is not to be closed. */
static inline struct trace_file trace_file_original(const struct trace_file *file) {
    return (struct trace_file){.path = file->path, .size = file->size, .packing = file->packing};
}

static inline bool trace_file_has(const struct trace_file *file, enum quirk quirk) {
    return file->header.quirks & quirk;
}

/* Changes a field of the header in the file, given its offsetof. Sets errno on failure. */
bool trace_file_patch(struct trace_file *file, size_t offset, const void *bytes, size_t size);

/* Whether a process holds the file as its trace. */
enum lock_state trace_file_lock(const struct trace_file *file);

static inline bool damage_exists(const struct damage *damage) {
    return damage->truncated || damage->header || damage->corrupt || damage->over_limits;
}
