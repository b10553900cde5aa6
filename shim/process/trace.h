/* The life of this process's trace: it opens at the first GPU event, and says how the process ended. */
#pragma once

#include "shim/store/note.h"

/* One load tells every call whether it may go ahead. The kernel clears it in a child, even if libc saw no fork. */
enum {
    TRACE_FORKED,
    TRACE_OURS,
    TRACE_CRASHING
};
extern uint8_t *trace_owner_mark;

void trace_start(void);

/* Creates the file if need be. Fails if there is none to be had. */
bool trace_open(void);

/* These two open the trace, write the note and discard it. */
void trace_note(struct note *note);

/* A standing note is one that others refer to. It is repeated in the trace of a forked child. */
void trace_standing_note(struct note *note);

void trace_warning(const char *text);

/* Once, if earlier runs have left this one little room. */
void trace_warn_of_full_folder(void);

/* For what happens too often for a system call, and never between vfork and exec. */
static inline bool trace_is_live(void) {
    return *trace_owner_mark == TRACE_OURS;
}

/* False in a child of vfork, which shares this memory but is another process. */
bool trace_is_ours(void);

void trace_set_ending(enum ending ending, int code);
void trace_after_fork(void);
