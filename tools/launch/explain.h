/* A program that lacks a library dies before the shim starts. A second gputrace, with the shim in it, writes its trace.
 */
#pragma once

#include "tools/launch/child.h"

/* Does nothing unless the command ended as the loader ends one. The environment must be the command's. */
void explain_failed_start(const char *program, const struct child_result *child);

enum {
    EXIT_WITHOUT_SHIM = 3
};

/* The wait status of a second gputrace that does nothing but load the shim. */
int explain_try_shim(void);

/* In that second gputrace, does its work and exits. In any other, returns. */
void explain_if_asked(void);
