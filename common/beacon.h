/*
 * A job may delete its own traces, and then looks like one that never used a GPU. So `gputrace run` listens on a
 * local socket that is named after its run, and a process of that run sends it a byte when it begins a trace.
 */
#pragma once

#include "common/block.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define LISTENING_RUN_PREFIX "run-" /* of the names that `gputrace run` gives */
#define BEACON_TYPE (SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK)

/* An abstract address, which leaves no file behind. */
static inline struct sockaddr_un beacon_address(const char *run) {
    struct sockaddr_un address = {AF_UNIX, "\0gputrace"};
    uint64_t hash = checksum(run, strlen(run));
    memcpy(address.sun_path + sizeof "\0gputrace", &hash, sizeof hash);
    return address;
}
