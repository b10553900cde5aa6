/* The devices that one process saw, with the work, memory and copies of each. Their numbers are that process's. */
#pragma once

#include "tools/analysis/busy.h"
#include "tools/analysis/holders.h"
#include "tools/analysis/usage.h"
#include "tools/state/work.h"

enum direction {
    HOST_TO_DEVICE,
    DEVICE_TO_HOST,
    DEVICE_TO_DEVICE,
    HOST_TO_HOST,
    DIRECTION_UNKNOWN,
    DIRECTION_COUNT,
};

struct copy {
    int64_t bytes; /* -1 when unknown */
    enum direction direction;
    bool is_pageable; /* it is asynchronous, and its host side is known not to be pinned */
    bool is_read;
};

struct copy_total {
    uint64_t calls, bytes, host_ns;
    uint64_t unsized; /* calls whose bytes are unknown */
};

struct stream_total {
    uint64_t stream, work;
};

struct failed_request {
    int64_t bytes;      /* -1 when unknown */
    int64_t held_bytes; /* of the same memory, by this process, at that time */
    bool is_pinned;
    const struct stack *stack; /* or NULL */
    uint64_t call_id;
    int64_t time_ns, status;
    char function[32], status_name[48];
};

struct device {
    int index;                                     /* -1 collects what has no known device */
    char *name, *pci, *uuid;                       /* NULL when unknown */
    int64_t major, minor, memory, multiprocessors; /* -1 when unknown */
    bool is_used;                                  /* by work, an allocation or a failed one */

    uint64_t work; /* launches, library operations, copies and memsets that went to it, each counted once */
    int64_t first_work_ns, last_work_ns;
    VECTOR(struct stream_total) streams;
    struct busy busy;

    struct usage usage;
    struct tensors *tensors; /* NULL unless a framework told of them, and the whole run is read */
    struct holders holders;
    uint64_t failed;
    VECTOR(struct failed_request) failures; /* the first few and the last */
    struct copy_total copies[DIRECTION_COUNT];
    struct copy_total pageable; /* asynchronous copies whose host side is not pinned */
};

struct devices {
    VECTOR(struct device *) all; /* by index */
    struct usage pinned;
    bool memory_is_partial; /* allocations may be missing, so the figures are lower bounds at best */
};

void devices_init(struct devices *devices, const struct catalog *catalog);
void devices_free(struct devices *devices);

/* Adds the device if it is new. */
struct device *devices_get(struct devices *devices, int index);

/* Counts a call that has one of TRAITS_DEVICE_WORK, or calls whose times are unknown. */
void devices_add_work(struct devices *devices, const struct call *call, struct place place);
struct device *devices_count_work(struct devices *devices, struct place place, uint64_t count);
