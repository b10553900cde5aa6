#include "tools/convert/convert.h"

#include "tools/convert/old/recode.h"
#include "tools/trace/limits.h"

static bool read_header(const struct trace_file *file, struct file_header *header) {
    struct old_header old;
    bool is_whole = old_header_read(file, &old);
    *header = old_header_translate(&old);
    return is_whole;
}

static void copy_notes(struct snapshot *snapshot, struct writer *writer) {
    struct block block = {0};
    size_t bytes = 0;
    for (struct block_walk walk = block_walk_start(&snapshot->notes);
         block_walk_next(&walk) && (bytes += sizeof walk.header + walk.header.body_size) <= LIMIT_NOTE_BYTES;)
        if (block_load(&block, &snapshot->notes, walk.offset) && block.header.kind == BLOCK_NOTE)
            writer_add_block(writer, SLOT_NOTES, &block.header, block.body, block.times);
    if (crash_block_load(&block, &snapshot->process.file) && !writer_set_crash(writer, &block.header, block.body))
        snapshot_damage(snapshot)->over_limits = true;
    block_free(&block);
}

static struct converted convert(const struct trace_file *file, int descriptor, uint64_t start) {
    struct snapshot *snapshot = snapshot_open(file);
    bool is_capped = snapshot_is_capped(snapshot);
    struct writer *writer = writer_open(descriptor, start, is_capped);
    struct file_header header = snapshot->process.file.header;
    struct old_kinds kinds;
    copy_notes(snapshot, writer);
    if (is_capped)
        old_kinds_init(&kinds, snapshot, writer);
    header.id_count = recode_lanes(snapshot, writer, is_capped ? &kinds : NULL);
    header.bounds = is_capped ? old_kinds_finish(&kinds) : 0;
    header.latest = snapshot->latest;
    struct converted converted = {.damage = *snapshot_damage(snapshot)};
    converted.size = writer_close(writer, header, &converted.error);
    snapshot_close(snapshot);
    return converted;
}

const struct converter old_formats = {read_header, old_header_offset, snapshot_fingerprint, convert};
