/* Keeps the pointers of the latest launches in memory, and after a fault notes those that were not fit for use. */
#pragma once

#include "shim/record/observer.h"

extern const struct observer pointer_observer, graph_update_observer;

/* `status` is the fault's. */
void pointers_note_doubts(int status);
