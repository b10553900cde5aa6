/* Runs a command as if it had been started directly. */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <sys/types.h>

struct child_result {
    pid_t pid;
    int status; /* as from waitpid */
    uint64_t end_monotonic_ns;
    sigset_t mask; /* that gputrace was started with */
};

/*
 * Waits for the command, and passes signals on to it. If it cannot be started, exits with 126 or 127 as a shell does.
 * All signals stay blocked afterwards, so that none can replace the command's status.
 */
struct child_result child_run(char *const *command);

/* Dies of the child's signal, without a core dump of its own, or returns the child's exit status. */
int child_imitate_ending(const struct child_result *child);
