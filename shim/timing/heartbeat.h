/* Keeps the time of the ending fresh, so that a killed process still shows how long its last call had lasted. */
#pragma once

#include "shim/record/observer.h"

extern const struct observer heartbeat_observer;

/* Once, and only after the program has started CUDA. Returns whether it runs. */
bool heartbeat_start(void);
