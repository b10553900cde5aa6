/* Streams the events of one process, all its threads merged by time. Most commands use model/model.h instead. */
#pragma once

#include "tools/trace/event.h"
#include "tools/trace/process.h"

struct reader;

/* Keeps the process loaded until reader_close. */
struct reader *reader_open(struct process *process);

/*
 * Starts at the last `pieces` blocks of each lane, for a look at a running process whose cost does not grow with the
 * trace. Calls that are open there arrive as resumed. In format 1, ids mean nothing.
 */
struct reader *reader_open_tail(struct process *process, size_t pieces);

/* NULL at the end. */
const struct trace_event *reader_next(struct reader *reader);
void reader_close(struct reader *reader);
