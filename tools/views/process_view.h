/* Words about a process and about what its trace lacks. */
#pragma once

#include "tools/render/json.h"
#include "tools/render/terminal.h"
#include "tools/trace/run.h"

/* Neither text is escaped. */
void process_add_command(struct text *text, const struct process *process); /* "python train.py" */
void process_add_ending(struct text *text, const struct process *process);  /* "exited with status 0" */

/* For a report that found nothing wrong: says so if the way in which a process ended is not known. */
void run_print_unknown_endings(const struct terminal *terminal, const struct run *run);

/* One sentence for each way in which the run's traces are incomplete. Damage is known once they have been read. */
void run_caveats(const struct run *run, void (*take)(void *context, const char *sentence), void *context);

/* Prints them on standard error. */
void run_warn_of_caveats(const struct run *run);
