/* Reads what an allocating call asks for. */
#pragma once

#include "tools/analysis/usage.h"
#include "tools/state/work.h"

/* Sets everything but the serial and the end. The address is 0 if the call gave none. */
struct allocation request_decode(const struct objects *objects, const struct arguments *arguments);

/* The same from a row of the table. */
struct allocation request_of_row(const struct process *process, const struct allocation_row *row, bool *by_handle);

/* The handle that a row's key stands for. */
static inline uint64_t request_handle(uint64_t key) {
    return key & INT64_MAX;
}
