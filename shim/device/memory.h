/* Keeps the header's figures of memory as the calls are made. One that the runtime passes on counts once. */
#pragma once

#include "shim/record/observer.h"

extern const struct observer memory_observer;

/* Sets the sides of a new kind of copy. */
void memory_locate_copy(const struct call *call, struct kind_row *kind);

void memory_after_fork(void);
