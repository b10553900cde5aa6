/* Turns the files and folders of a command line into runs. */
#pragma once

#include "tools/trace/run.h"

struct selection {
    char *const *paths; /* none means the default folder */
    size_t path_count;
    bool all_runs;     /* of a folder, rather than its newest */
    bool with_copies;  /* every file of a process, rather than its best, and no other profiler's */
    bool is_quiet;     /* about unreadable files */
    const char *ranks; /* such as "0,4-7", or NULL for all */
    const char *name;  /* only the processes with this GPUTRACE_RUN, or NULL */
};

/* GPUTRACE_DIR, or its default. Holds until the next call. */
const char *default_trace_folder(void);

/*
 * Returns NULL on success, with at least one run. Otherwise returns a sentence that names the cause, which the caller
 * frees. An unreadable file in a folder that also has readable ones gets a warning.
 */
char *runs_find(struct runs *runs, const struct selection *selection);

/* Whether a list such as "0,4-7" is well formed, and whether it has a number. */
bool number_list_is_valid(const char *list);
bool number_list_has(const char *list, int64_t number);

/* What reads other profilers' files. It builds on the reader, and so is handed to it. */
struct importer {
    bool (*recognises)(const char *path);

    /* Adds the file's processes, or returns why it cannot. */
    char *(*add)(struct process_list *processes, const char *path, bool is_one_of_several);
};

void runs_import_with(const struct importer *importer);
