/* Keeps the time of the ending fresh, so that a process that is killed still shows how long its last call had lasted.
 */
#pragma once

/* Once, and only after the program has started CUDA. */
void heartbeat_start(void);
