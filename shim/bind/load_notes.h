/* Writes the notes of a load: what was asked for, and how it ended. */
#pragma once

#include "shim/bind/evidence.h"

/* Where in the program the calling thread is. */
extern uint32_t (*load_site_of_caller)(void);

bool load_is_worth_noting(const struct request *request, bool failed);
void load_note_request(struct thread *thread, struct request *request, bool with_evidence);
void load_note_success(struct request *request, const struct module *module);
void load_note_failure(struct thread *thread, struct request *request, const char *error);
void load_note_duration(uint64_t start_ns);

/* Writes a failed load for a function that was to be bound at its first call. The loader then ends the process. */
void load_note_unbound(struct thread *thread, struct module *user, struct span symbol);

/* Writes a failed load for a library that a program was linked with. */
void load_note_missing(const char *missing, const char *needed_by, const struct folders *searched);
