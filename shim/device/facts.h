/* Devices, versions and the environment, asked for once the program's own initialisation has returned. */
#pragma once

#include "shim/record/observer.h"

extern const struct observer initialisation_observer, current_device_observer;

/* A library that logs its calls would show the shim's queries. */

/* Once, if a driver is loaded. Asking for its version initialises nothing. */
void facts_note_driver(void);

void facts_after_fork(void);
