/*
 * A signal does not say whether it was sent to one process or to many. The witness is an idle process beside the job:
 * what reaches it as well as gputrace was sent to the group, or to every process, and so has reached the job too.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

struct witness {
    pid_t pid; /* -1 if there is none, and then it has seen nothing */
    int channel;
};

/* All signals must be blocked. `command` must lie among gputrace's own arguments. If gputrace dies, it kills `job`. */
struct witness witness_start(pid_t job, char *const *command);
void witness_stop(struct witness *witness);

/* Whether it got this signal from the same sender. Each delivery counts once. */
bool witness_saw(struct witness *witness, const siginfo_t *signal, int patience_ms);
