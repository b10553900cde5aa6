/* A stand-alone C program that makes one traced call again. */
#pragma once

#include "tools/base/text.h"
#include "tools/trace/run.h"

/* Adds the program to `source` and returns NULL, or else the reason why it cannot, which the caller frees. */
char *repro_write(struct text *source, const struct run *run, uint64_t call_id, bool timed);

/* Reads the process up to that call. */
bool repro_is_possible(const struct run *run, uint64_t call_id);
