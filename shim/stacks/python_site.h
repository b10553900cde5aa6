/* The site of a Python stack. It is hashed at each call, and its lines are read only when the hash is new. */
#pragma once

#include "shim/stacks/interpreter.h"

struct python_site {
    uint32_t site; /* 0 if the thread has no frames */
    bool has_user_frame;
};

/* A thread that may be running is read twice, and gives no site if it has moved. */
struct python_site python_site_of(const struct interpreter *python, const char *state, bool may_move);

/* For the calling thread. It goes by one word of each frame, and asks the above only once in each period. */
struct python_site python_site_quickly(const struct interpreter *python, const char *state, uint64_t period);

void python_sites_after_fork(void);
