/* The shim's own threads. */
#pragma once

#include "shim/record/thread.h"

/* It runs as a query, and with signals blocked, so that none that is meant for the program comes to it. */
bool worker_start(void (*work)(struct thread *thread));

/* A program may end by pthread_exit, and then lives only as long as its own threads. */
bool workers_are_alone(void);

/* Whether the other workers have ended too. */
bool worker_is_last(void);

void workers_after_fork(void);
