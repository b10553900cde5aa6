/* What makes a trace of today's format from a file of another. It builds on the reader, and so is handed to it. */
#pragma once

#include "tools/trace/file.h"

struct converted {
    uint64_t size;
    int error;            /* why it could not all be written, or 0 */
    struct damage damage; /* of the original */
};

/* Its functions get a file that reads as the original does. */
struct converter {
    /* Enough to list the file, and to read its first note from the original. Fails if the file is too short. */
    bool (*read_header)(const struct trace_file *file, struct file_header *header);

    /* Where the original has the field at this offset of today's header, or 0. */
    size_t (*header_offset)(size_t offset);

    /* Changes when the original does. */
    uint64_t (*fingerprint)(const struct trace_file *file);

    /* Writes to the descriptor, from `start` on. */
    struct converted (*convert)(const struct trace_file *file, int descriptor, uint64_t start);
};

/* For the files that are opened from now on. */
void trace_files_convert_with(const struct converter *converter);
