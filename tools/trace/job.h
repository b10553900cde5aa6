/* Recognises the ranks of a job by the variables that torchrun, Open MPI and Slurm set. */
#pragma once

#include "tools/trace/note.h"

/* These take a `process` note, and give -1 when it does not say. */
int job_rank(const struct note *identity);

/*
 * A name that all ranks of the job share, or NULL; the caller frees it. Launchers reuse names, so equal names
 * are not proof. `weak` is set for a mere rendezvous address, which only counts among ranks that run at once.
 */
char *job_name(const struct note *identity, bool *weak);
