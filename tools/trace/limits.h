/* What the reader accepts from one trace. Anything beyond is left out, and reported as damage. */
#pragma once

enum {
    LIMIT_SLOTS = 1 << 22,     /* 256 GiB of file */
    LIMIT_IDENTITY_SLOTS = 16, /* the first note is written before nearly anything else */
    LIMIT_BLOCKS = 1 << 22,
    LIMIT_NOTE_BYTES = 64 << 20, /* all notes, uncompressed */
    LIMIT_FUNCTIONS = 8192,
    LIMIT_TYPES = 8192,
    LIMIT_LANE_BYTES = 128 << 20,   /* the blocks that are being merged */
    LIMIT_SEARCH_BYTES = 256 << 20, /* false starts checked while looking for a block after damage */
    LIMIT_DEVICES = 1024,
    LIMIT_TABLE_SLOTS = 2048,
    LIMIT_EXCERPTS = 4096,
    LIMIT_ROWS = 1 << 22,
    LIMIT_STACK_FRAMES = 1 << 19, /* distinct ones in a run */
    LIMIT_LAYERS = 1 << 18,
    LIMIT_LAYER_DEPTH = 64,
    LIMIT_STACK_DEPTH = 256,

    /* Of another profiler's file. One that goes beyond them is refused. */
    LIMIT_RECORDING_GIB = 64, /* unpacked */
    LIMIT_RECORDS = 1 << 25,
    LIMIT_RECORDED_TEXT = 1 << 30,
    LIMIT_RECORDED_EVENT = 64 << 20,
    LIMIT_RECORDED_PROCESSES = 1024,
    LIMIT_RECORDED_THREADS = 4096,
};
