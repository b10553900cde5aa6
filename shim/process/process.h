/* The note that describes the process, and what of its environment may go into a trace. */
#pragma once

#include "shim/store/note.h"

extern struct process_facts {
    bool forked;
    bool initialised; /* CUDA */
    bool parent_initialised;
    const char *program; /* set when the trace is written on behalf of a program that cannot start */
} process_facts;

const char *process_name(void);
void process_write_note(void);

/* Adds the variables that bear on GPUs, library search and ranks. */
void process_add_environment(struct note *note);

/* An exception's, with what may be a secret masked. */
void process_add_prose(struct text *text, struct span message);

/* A compiler's, with what may be a secret masked. */
void process_add_message(struct text *text, struct span message);
