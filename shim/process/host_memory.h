/* Keeps the header's figures of host memory fresh, as evidence should the kernel kill the process for it. */
#pragma once

#include "shim/store/note.h"

/* Adds the cgroup to the process's note. */
void host_memory_start(struct note *note);

/* Does its work a few times a second, more often near the limit, and at once for a time of 0. */
void host_memory_sample(uint64_t now_ns);
