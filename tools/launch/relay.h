/* Stands between a job and whoever signals it, so that each signal reaches the job once. */
#pragma once

#include "tools/launch/witness.h"

/* Returns the job's status when it has ended. All signals must be blocked. */
int relay_until_end(pid_t job, struct witness *witness);
