/* The header of a trace of format 1 or 2. */
#pragma once

#include "tools/convert/old/layout.h"
#include "tools/trace/file.h"

/* Fails if the file ends within it. */
bool old_header_read(const struct trace_file *file, struct old_header *old);

static inline const struct retention *old_retention(const struct old_header *old) {
    return &old->retention[old->current_retention & 1];
}

/* The stream of notes is laid out as it is today, so with this header the original's notes can be read. */
struct file_header old_header_translate(const struct old_header *old);

/* Where the old header has the field at this offset of today's, or 0 if it has none that may be written. */
size_t old_header_offset(size_t offset);
