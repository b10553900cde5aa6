/*
 * Ties a graph's records to their launch without their correlation id, which CUPTI gets wrong, before 13.1 Update 1,
 * once it has been disabled and enabled again.
 *
 * A record also names its graph and its node. Say graph A is launched, then B, then A. The first record of A's takes
 * the oldest launch that no record has taken, and so do B's and, when A's first node comes round again, the next of
 * A's. A graph keeps to the executable that it was first seen with.
 */
#pragma once

#include "shim/timing/cupti_records.h"

/* From CUPTI's callback. */
void replays_add_launch(uint64_t executable, uint32_t correlation, struct submission submission);

/* Before CUPTI is enabled again. */
void replays_begin_run(bool are_ids_wrong, bool has_records_to_come);

/* Mends the submission of any record of a later run. From one thread at a time. */
void replays_tie(struct record *record);
