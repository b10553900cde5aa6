#include "tools/convert/old/header.h"

#include "common/count.h"

#include <string.h>

#define SAME(field) \
    {offsetof(struct file_header, field), offsetof(struct old_header, field), sizeof(((struct old_header *)0)->field)}

static const struct {
    size_t offset, old_offset, size;
} same_fields[] = {
    SAME(magic),
    SAME(format),
    SAME(pid),
    SAME(start),
    SAME(start_realtime_ns),
    SAME(checksum),
    SAME(latest),
    SAME(notes_end),
    SAME(paused),
    SAME(ending),
    SAME(ending_code),
    SAME(ending_monotonic_ns),
    SAME(lost_calls),
    SAME(lost_notes),
    SAME(lost_activities),
    SAME(write_errno),
    SAME(crash_size),
    SAME(host_memory_used),
    SAME(host_memory_limit),
    SAME(oom_kills),
    SAME(ended_by_parent),
    SAME(untracked_memory),
    SAME(memory),
};

bool old_header_read(const struct trace_file *file, struct old_header *old) {
    *old = (struct old_header){0};
    return trace_file_read(file, 0, old, sizeof *old) == sizeof *old;
}

struct file_header old_header_translate(const struct old_header *old) {
    const struct retention *retention = old_retention(old);
    struct file_header header = {
        .dropped_calls = retention->dropped_calls,
        .dropped_from_ticks = retention->dropped_from_ticks,
        .dropped_until_ticks = retention->dropped_until_ticks,
        .quirks = QUIRK_RESTATES_DROPPED | (retention->forgotten_calls ? QUIRK_RESTATES_IN_PART : 0),
    };
    if (old->format == 1)
        header.quirks |= QUIRK_IDS_RUN_ON | QUIRK_NO_MEMORY_FIGURES | QUIRK_ONLY_TOTALS | QUIRK_EMPTY_PAUSES;
    for (size_t i = 0; i < COUNT_OF(same_fields); i++)
        memcpy((char *)&header + same_fields[i].offset, (const char *)old + same_fields[i].old_offset,
               same_fields[i].size);
    return header;
}

size_t old_header_offset(size_t offset) {
    for (size_t i = 0; i < COUNT_OF(same_fields); i++)
        if (same_fields[i].offset == offset)
            return same_fields[i].old_offset;
    return 0;
}
