/*
 * Runs the reader's commands on a trace that is assembled from the input. Checksums would stop every mutation at the
 * door, so the input is a list of pieces, and this packs them. tests/fuzz/seeds.py writes the same form.
 * An input whose second byte is RECORDING is instead another profiler's file.
 */
#include "common/block.h"
#include "tools/commands/command.h"
#include "tools/convert/old/layout.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum piece_kind {
    NOTE,
    CRASH,
    HEAD,
    RING,
    EXCERPT,
    TABLE,
    LANE,
    HEADER,
    DAMAGE,
    CUT,
    MODULE,
    OUTBOX,
    LANE_HEAD, /* the counters and the latest calls of the last lane */
    CARRIED,   /* this and the rest are of the earlier formats, which the header may name */
    ARCHIVED,
    TOTALS,
    WORK,
    SERIES,
    PIECE_KINDS
};

enum {
    MOST_SLOTS = 24,
    STREAM_SIZE = 4 * SLOT_PAYLOAD,
    PIECE_HEADER = 3,
    RECORDING = 255,
};

static const char *const commands[] = {
    "summary",
    "summary --json",
    "calls --all",
    "calls --json",
    "libs --all",
    "libs --json",
    "ops --searches",
    "ops --json",
    "memory",
    "memory --json",
    "kernels --slowest 3",
    "kernels --json",
    "steps --steps 2-3",
    "lines",
    "layers",
    "time --by-line",
    "crash",
    "crash --json",
    "repro",
    "repro --time --call 40",
    "diagnose",
    "diagnose --json",
    "diagnose --markdown",
    "diff traces",
    "watch --once",
    "report -o out",
    "export --format perfetto -o out",
    "export --format sqlite -o out",
    "export --format csv -o out",
};

static struct {
    uint8_t slots[MOST_SLOTS][SLOT_SIZE];
    size_t slot_count;
    struct draft {
        uint8_t bytes[STREAM_SIZE];
        size_t size;
    } streams[OLD_SLOT_ARCHIVE + 1];
} trace;

static struct {
    struct block_header header;
    uint8_t bytes[2 * SLOT_SIZE];
} block;

static jmp_buf command_failed;

static bool in_command;

_Noreturn void __real_exit(int status);

/* The reader exits on an error, and so does the fuzzer when it is done. */
_Noreturn void __wrap_exit(int status) {
    if (!in_command)
        __real_exit(status);
    longjmp(command_failed, 1);
}

static void write_file(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0)
        abort();
}

/* A piece of events is an origin, the size of its times, the body and the times. */
static size_t pack(unsigned kind, const uint8_t *bytes, size_t size) {
    uint16_t times = 0;
    block.header = (struct block_header){.kind = kind};
    if (kind == BLOCK_EVENTS && size >= sizeof block.header.origin + sizeof times) {
        memcpy(&block.header.origin, bytes, sizeof block.header.origin);
        memcpy(&times, bytes + sizeof block.header.origin, sizeof times);
        bytes += sizeof block.header.origin + sizeof times;
        size -= sizeof block.header.origin + sizeof times;
        times = times < size ? times : (uint16_t)size;
    }
    block_pack(&block.header, bytes, size - times, bytes + size - times, times, NULL);
    return block_size(&block.header);
}

static void append(unsigned kind, size_t size) {
    struct draft *stream = &trace.streams[kind];
    if (size <= STREAM_SIZE - stream->size) {
        memcpy(stream->bytes + stream->size, &block, size);
        stream->size += size;
    }
}

static void *add_slot(unsigned kind, uint64_t index) {
    uint8_t *slot = trace.slots[trace.slot_count - (trace.slot_count == MOST_SLOTS)];
    trace.slot_count += trace.slot_count < MOST_SLOTS;
    memset(slot, 0, SLOT_SIZE);
    return memcpy(slot, &(struct slot_header){SLOT_MAGIC, kind, index}, sizeof(struct slot_header));
}

static bool is_old(void) {
    uint32_t format = ((struct file_header *)trace.slots[0])->format;
    return format == 1 || format == 2;
}

static size_t start_of_events(void) {
    if (!is_old())
        return offsetof(struct lane_slot, bytes);
    return ((struct old_header *)trace.slots[0])->format == 1 ? offsetof(struct old_lane_head, counters)
                                                              : sizeof(struct old_lane_head);
}

static void add_lane(unsigned kind, const uint8_t *bytes, size_t size) {
    pack(BLOCK_EVENTS, bytes, size < SLOT_SIZE / 2 ? size : SLOT_SIZE / 2);
    struct lane_slot *lane = add_slot(kind, block.header.origin.lane);
    size_t body = block.header.body_size, times = block.header.times_size;
    lane->origin = block.header.origin;
    lane->committed = (uint64_t)times << 32 | body;
    memcpy((uint8_t *)lane + start_of_events(), block.bytes, body);
    memcpy(lane->bytes + sizeof lane->bytes - times, block.bytes + body, times);
}

static void add_piece(enum piece_kind kind, const uint8_t *bytes, size_t size) {
    struct file_header *header = (struct file_header *)trace.slots[0];
    static const enum slot_kind streams[] = {[HEAD] = SLOT_HEAD, [RING] = SLOT_RING, [EXCERPT] = SLOT_NOTES};
    if (kind == NOTE) {
        append(SLOT_NOTES, pack(BLOCK_NOTE, bytes, size));
    } else if (kind == CRASH && size < SLOT_SIZE / 2) {
        uint32_t *crash_size = is_old() ? &((struct old_header *)header)->crash_size : &header->crash_size;
        *crash_size = (uint32_t)pack(BLOCK_NOTE, bytes, size);
        memcpy(trace.slots[0] + CRASH_OFFSET, &block, *crash_size);
    } else if (kind == HEAD || kind == RING || kind == EXCERPT) {
        append(streams[kind], pack(BLOCK_EVENTS, bytes, size));
    } else if (kind == CARRIED || kind == ARCHIVED) {
        append(kind == CARRIED ? OLD_SLOT_CARRY : OLD_SLOT_ARCHIVE, pack(BLOCK_EVENTS, bytes, size));
    } else if (kind >= TOTALS) {
        append(OLD_SLOT_CARRY, pack(OLD_BLOCK_TOTALS + (kind - TOTALS), bytes, size));
    } else if (kind == TABLE) {
        memcpy((struct slot_header *)add_slot(SLOT_TABLE, trace.slot_count) + 1, bytes,
               size < SLOT_PAYLOAD ? size : SLOT_PAYLOAD);
    } else if (kind == LANE_HEAD && trace.slot_count > 1) {
        const size_t start = offsetof(struct lane_slot, newest_position),
                     room = offsetof(struct lane_slot, bytes) - start;
        memcpy(trace.slots[trace.slot_count - 1] + start, bytes, size < room ? size : room);
    } else if (kind == LANE || kind == OUTBOX) {
        add_lane(kind == LANE ? SLOT_LANE : is_old() ? OLD_SLOT_OUTBOX : SLOT_OUTBOX, bytes, size);
    } else if (kind == HEADER) {
        memcpy(header, bytes, size < CRASH_OFFSET ? size : CRASH_OFFSET);
    } else if (kind == MODULE) {
        write_file("module.so", bytes, size);
    }
}

static void lay_out_old(struct old_header *header) {
    header->ring_end = trace.streams[SLOT_RING].size;
    for (int i = 0; i < 2; i++) {
        header->retention[i].ring_start = header->retention[i].carry_start = 0;
        header->retention[i].carry_end = trace.streams[OLD_SLOT_CARRY].size;
        header->archive_end[i] = trace.streams[OLD_SLOT_ARCHIVE].size;
    }
}

static void lay_out(void) {
    struct file_header *header = (struct file_header *)trace.slots[0];
    for (unsigned kind = SLOT_NOTES; kind <= OLD_SLOT_ARCHIVE; kind++)
        for (size_t at = 0; at < trace.streams[kind].size; at += SLOT_PAYLOAD)
            memcpy((struct slot_header *)add_slot(kind, at / SLOT_PAYLOAD) + 1, trace.streams[kind].bytes + at,
                   SLOT_PAYLOAD);
    memcpy(header->magic, TRACE_MAGIC, sizeof header->magic);
    header->format = is_old() ? header->format : TRACE_FORMAT;
    header->checksum = file_header_checksum(header);
    header->notes_end = trace.streams[SLOT_NOTES].size;
    header->head_end = trace.streams[SLOT_HEAD].size;
    if (is_old()) {
        lay_out_old((struct old_header *)header);
        return;
    }
    header->ring_end = trace.streams[SLOT_RING].size;
    header->ring_start = 0;
}

static size_t file_size;

/* Once the file is whole: a slot, an offset in it, and bytes to put there or nothing more to keep. */
static void spoil(enum piece_kind kind, const uint8_t *bytes, size_t size) {
    if ((kind != DAMAGE && kind != CUT) || size < 3)
        return;
    size_t at = bytes[0] % trace.slot_count * SLOT_SIZE + bytes[1] + 256 * (size_t)bytes[2];
    if (kind == CUT && at < file_size)
        file_size = at;
    else if (at + size <= file_size)
        memcpy((uint8_t *)trace.slots + at, bytes + 3, size - 3);
}

static void each_piece(const uint8_t *input, size_t size, void (*visit)(enum piece_kind, const uint8_t *, size_t)) {
    for (size_t at = 1; at + PIECE_HEADER <= size;) {
        size_t length = input[at + 1] + 256 * (size_t)input[at + 2], left = size - at - PIECE_HEADER;
        visit(input[at] % PIECE_KINDS, input + at + PIECE_HEADER, length < left ? length : left);
        at += PIECE_HEADER + length;
    }
}

static void invoke(uint8_t choice, const char *path) {
    static char line[128], *words[16];
    int count = 0;
    snprintf(line, sizeof line, "gputrace %s %s", commands[choice % (sizeof commands / sizeof *commands)], path);
    for (char *word = strtok(line, " "); word; word = strtok(NULL, " "))
        words[count++] = word;
    words[count] = NULL;
    in_command = true;
    if (!setjmp(command_failed))
        command_main(count, words);
    in_command = false;
}

/* The working folder must be a scratch folder with a folder `traces` in it. */
int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size) {
    if (!size)
        return 0;
    if (size > 1 && input[1] == RECORDING) {
        write_file("recording", input + 2, size - 2);
        invoke(input[0], "recording");
        return 0;
    }
    memset(trace.slots[0], 0, SLOT_SIZE);
    trace.slot_count = 1;
    for (unsigned kind = SLOT_NOTES; kind <= OLD_SLOT_ARCHIVE; kind++)
        trace.streams[kind].size = 0;
    unlink("module.so");
    unlink("out");
    each_piece(input, size, add_piece);
    lay_out();
    file_size = trace.slot_count * SLOT_SIZE;
    each_piece(input, size, spoil);
    write_file("traces/fuzz.gtrace", trace.slots, file_size);
    invoke(input[0], "traces");
    return 0;
}
