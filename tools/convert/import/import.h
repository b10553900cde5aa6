/* Turns the files of torch.profiler and Nsight Systems into traces. */
#pragma once

#include "tools/convert/import/recording.h"
#include "tools/trace/find.h"

/* For the commands that are given such a file instead of a trace. */
extern const struct importer other_profilers;

/* Fills an empty recording, and keeps only the processes that used a GPU. Returns NULL, or a line on why it failed. */
char *import_read(struct recording *recording, const char *path);

/* What ties the processes of several files together. */
struct import_run {
    const char *name;
    bool has_several_files;
    int64_t processes; /* so far */
};

/* A file may not tell the ranks. Several processes are then numbered as they come, and one alone has NO_RANK. */
int64_t import_rank(const struct recording *recording, const struct import_run *run);

/* Writes the trace of one process to the descriptor from `start` on. */
struct spooled import_write(struct recording *recording, struct recorded_process *process, struct import_run *run,
                            int descriptor, uint64_t start);
