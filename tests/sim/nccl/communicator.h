/* Ranks meet in shared memory, named by the unique id. */
#pragma once

#include "client/client.h"

#include <nccl.h>

enum {
    MAX_RANKS = 64,
    MAX_PAYLOAD = 64 << 10
};

/* What one rank has posted. It can be one collective ahead of a reader, so there are two payloads. */
struct post {
    _Atomic uint64_t sequence;
    _Atomic uint64_t history[1024]; /* A running digest of the collectives, by sequence number. */
    _Alignas(double) char payloads[2][MAX_PAYLOAD];
};

struct meeting {
    _Atomic int joined;
    struct post posts[MAX_RANKS];
};

struct ncclComm {
    struct meeting *meeting; /* NULL when one thread drives every rank, and nobody waits. */
    int rank, size, device;
    _Atomic uint64_t sequence;
    _Atomic bool closed;
    struct ncclComm *next;
};

/* Whether every rank has posted the same collectives as this one. */
bool communicator_in_step(const struct ncclComm *communicator);
/* Whether that holds for every open communicator of the process. */
bool communicators_in_step(void);
