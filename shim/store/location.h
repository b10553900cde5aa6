/* Where the trace file is: its name, and the ways back to it once the folder has moved or the user has changed. */
#pragma once

#include "shim/base/text.h"

/* All of these need file_lock. A descriptor is the caller's to close; -1 comes with errno. */
int location_create(const char *program);

/* The file has been mapped at `header`, or is to be removed if that is NULL. */
void location_settle(const void *header);
int location_open(void);

/* The same without the descriptor that location_keep may have kept. */
int location_open_by_name(void);

/* For a process that is about to lose its way to the path. `location_keep` takes the descriptor if it has. */
void location_keep(int descriptor);
bool location_has_kept(void);
void location_close_kept(void);

/* Opens nothing while the file is in its place, but needs the program's table of descriptors. */
bool location_is_deleted(void);

void location_after_fork(void);

/* NULL while there is no file. */
const char *location_path(void);

/* Whether the lock on TRACE_LIVE_BYTE is held. */
bool location_is_locked(void);

/* Adds a glob for the traces of one of this machine's processes. */
void location_add_pattern(struct text *pattern, int pid);
