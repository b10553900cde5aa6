/* Why a load fails or is about to: where the loader looks, and what lies nearby. */
#pragma once

#include "shim/bind/dl_error.h"
#include "shim/search/folders.h"

/* Before the loader is asked, since the process may not live to tell. Adds nothing if every file will be found. */
void evidence_add_forecast(struct note *note, struct thread *thread, const struct request *request);

/* These take the loader's message. */
bool evidence_error_concerns_gpu(const char *error);

/* For a failure that no GPU library caused. Adds a GPU library or a framework's that the file needs, or else a symbol
 * of a framework. */
bool evidence_is_of_extension(struct thread *thread, const struct request *request, const char *error,
                              struct text *uses);
void evidence_add_failure(struct note *note, struct thread *thread, const struct request *request, const char *error);

/* `needed_by` may be empty. */
void evidence_add_missing(struct note *note, const struct folders *searched, const char *missing,
                          const char *needed_by);
