/*
 * What `run` does after the job. It happens in a process of its own, so that no signal, crash or slow trace can change
 * the job's status or hold on to its machine.
 */
#pragma once

#include "tools/launch/child.h"

#include <stdbool.h>

enum {
    EPILOGUE_SECONDS = 2
};

enum epilogue_outcome {
    EPILOGUE_DONE,
    EPILOGUE_TOO_SLOW,
    EPILOGUE_BROKEN, /* by a signal, a crash or an error */
};

struct epilogue {
    void (*record)(void *context); /* signals wait until it is done */
    void (*report)(void *context); /* or NULL. It shows progress, and has no limit while a person can see that */
    void *context;
};

/* All signals must be blocked, as child_run leaves them. */
enum epilogue_outcome epilogue_run(const struct epilogue *epilogue, const struct child_result *job);

/* Whether a short message would go to standard error without waiting for its reader. */
bool epilogue_can_speak(void);
