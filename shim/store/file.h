/* The trace file: its creation, its slots, and what happens when it cannot be written. */
#pragma once

#include "common/format.h"
#include "shim/base/lock.h"

#include <stddef.h>

/* The mapped header; while there is no file, a private one that nobody reads. */
extern struct file_header *trace_header;

extern struct lock file_lock;

/* Whether there is a file. Once it has failed for good, it stays readable but takes nothing new. */
bool file_exists(void);
bool file_has_stopped(void);

/* Gives the warning, if only a thread without standard error has met the cause so far. */
void file_tell_why_stopped(void);

/* Whether earlier runs have left this one room for little but its ending. */
bool file_is_folder_full(void);

/* Whether a SIGBUS was in a mapped slot, which private memory then replaces so that the program can go on. */
bool file_survive_fault(const void *address);

/* As file_slot_limit was when the room was last measured. */
uint64_t file_known_slot_limit(void);

/* What notes and lanes take their shares of: the limit, unless little room is left. */
uint64_t file_planned_slots(void);

/* Gives a deleted file's room back. Every write checks this too. */
void file_check_existence(void);

/* As the process ends, so that one that made no call takes next to no disk. */
void file_give_back_crash_area(void);

/*
 * Gives the calling thread an empty table of descriptors, so that its opening the file cannot disturb the program's.
 * Only while the heartbeat runs: such a thread must not be the last to end.
 */
bool file_use_own_descriptors(void);
bool file_has_own_descriptors(void);

/* Everything below needs file_lock. */

/* Worth trying again unless the file has stopped. */
bool file_create(const char *program);

/* Reads and writes lie between these two. No descriptor outlives them, since the program may close and reuse it. */
bool file_begin_access(void);
void file_end_access(void);

/* A free slot or a new one, labelled; 0 if the disk refuses. */
uint32_t file_take_slot(enum slot_kind kind, uint64_t index);
void file_release_slot(uint32_t slot);

/* The same, with its space reserved and mapped; or NULL. */
void *file_take_mapped_slot(enum slot_kind kind, uint64_t index);

/* How many more slots the size cap allows. */
uint64_t file_spare_slots(void);
uint64_t file_slot_limit(void);

bool file_write(uint32_t slot, size_t offset, const void *bytes, size_t size);
bool file_read_back(uint32_t slot, size_t offset, void *bytes, size_t size);

void file_after_fork(void);
