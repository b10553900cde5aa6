/* The parts of a crash that come from a process's notes rather than from its calls. The process must be loaded. */
#pragma once

#include "tools/crash/crash.h"

struct crash *crash_new(const struct process *process, enum crash_kind kind);

/* Takes the signal, the thread and both stacks from the `crash` note, which may be NULL. */
void crash_add_note(struct crash *crash, struct symbols *symbols, const struct note *note);
void crash_free(struct crash *crash);
