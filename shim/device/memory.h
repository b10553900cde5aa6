/* Keeps the header's figures of memory as the calls are made. One that the runtime passes on counts once. */
#pragma once

#include "shim/record/observer.h"

extern const struct observer memory_observer;

void memory_after_fork(void);
