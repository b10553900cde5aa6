/* The parts of CUPTI's interface that the shim uses. A test holds each number against every supported header. */
#pragma once

enum {
    KIND_MEMCPY = 1,
    KIND_MEMSET = 2,
    KIND_CONCURRENT_KERNEL = 10,
    KIND_PEER_MEMCPY = 22,

    FLUSH_FORCED = 1,
    DOMAIN_DRIVER_API = 1,
    DOMAIN_STATE = 6,
    STATE_FATAL_ERROR = 1,
    ATTRIBUTE_POOL_LIMIT = 2,
    SITE_ENTER = 0,
    END_OF_RECORDS = 12,
    ERROR_OTHER_SUBSCRIBER = 39,

    /* Byte offsets. CUPTI fills in only its own newest form of a record, but these have not moved since 11.0. */
    CALLBACK_SITE = 0,
    CALLBACK_CORRELATION = 64,
    STATE_MESSAGE = 8,

    RECORD_START = 16,
    RECORD_END = 24,

    KERNEL_DEVICE = 40,
    KERNEL_STREAM = 48,
    KERNEL_GRID = 52,
    KERNEL_BLOCK = 64,
    KERNEL_CORRELATION = 92,
    KERNEL_NAME = 104,
    KERNEL_NODE = 144,
    KERNEL_GRAPH = 156,

    COPY_BYTES = 8,
    COPY_DEVICE = 32,
    COPY_STREAM = 40,
    COPY_CORRELATION = 44,
    COPY_RUNTIME_CORRELATION = 48,
    COPY_NODE = 64,
    /* This one came with 11.1. */
    COPY_GRAPH = 72,
    PEER_COPY_CORRELATION = 60,

    /* The major release whose records these offsets are known for. */
    NEWEST_KNOWN_CUPTI = 13,
};
