/* Streams the events of one process, all its threads merged by time. Most commands use model/model.h instead. */
#pragma once

#include "tools/trace/event.h"
#include "tools/trace/kept.h"
#include "tools/trace/process.h"

struct reader;

/* Keeps the process loaded until reader_close. */
struct reader *reader_open(struct process *process);

/*
 * Starts at the last `pieces` blocks of each lane, for a look at a running process whose cost does not grow with the
 * trace. Calls that are open there arrive as resumed.
 */
struct reader *reader_open_tail(struct process *process, size_t pieces);

/* Starts with the block of each lane that holds this time. */
struct reader *reader_open_at(struct process *process, int64_t time_ns);

/* From here on, leaves out the repeats that skim.h describes. Outside the window, a repeat may come without its end and
 * its estimate. */
void reader_skim(struct reader *reader, struct window window, uint64_t traits);

/* A repeat of these functions may come without its end, unless that has an `awaited`. The caller keeps the array. */
void reader_leave_out_ends(struct reader *reader, const bool *by_function);

/* The calls by which steps are found. */
#define TRAITS_OF_BEATS (TRAITS_DEVICE_WORK | TRAIT_WAIT)

/* NULL at the end. */
const struct trace_event *reader_next(struct reader *reader);
void reader_close(struct reader *reader);

/* Before this time it has skipped events. INT64_MIN if it reads them all. */
int64_t reader_start_ns(const struct reader *reader);

/* Of a loaded process. It reads the events, unless a reader has done so to the end. */
const struct kept *process_kept(const struct process *process);
