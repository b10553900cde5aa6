/* The GPU libraries that a run loaded or asked for in vain. What several processes have in common appears once. */
#pragma once

#include "tools/trace/process.h"

/* Any of the texts but the name may be NULL. */
struct library {
    char *name; /* the soname, or what a failed load asked for */
    char *path, *opened, *version, *package, *build_id, *requested_by;
    char *asked_as;         /* the name given to dlopen */
    char *reported_version; /* as the library's own version call gave it */
    char *built_for_cuda;
    char *error;
    char *missing, *symbol, *needed_by; /* what the error is about */
    char *uses;    /* set for an extension that failed for another reason than a GPU library: what makes it one */
    uint32_t site; /* of a failed load, in the first process that has it */
    VECTOR(char *) search; /* "SOURCE FOLDER" */
    VECTOR(char *) copies; /* "STATE PATH" */
    bool failed;
    bool superseded; /* it failed, but the same library was loaded under another name or from another place */
    bool unloaded;
    int64_t time_ns;
    size_t processes;
    const struct process *last_process;
};

struct libraries {
    VECTOR(struct library *) all; /* in the order of their first appearance */
    struct map by_identity;
};

/* The process must be loaded. */
void libraries_add_process(struct libraries *libraries, const struct process *process);
void libraries_free(struct libraries *libraries);

/* The more exact of what its files and the library itself say, or NULL. */
const char *library_version(const struct library *library);

/* Keeps what was loaded by the end of the window, and the loads that failed in it. */
void libraries_keep_in(struct libraries *libraries, struct window window);
