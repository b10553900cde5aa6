/*
 * Runs one small traced program with a time limit. It tells how it fared by adding lines to its report file:
 *
 *     version 2.10.0
 *     works NVIDIA A100          or: failed MESSAGE          or: cpu-only COMMAND
 */
#pragma once

#include "tools/launch/child.h"

#include <stdbool.h>

struct probe_place {
    char *scratch;      /* a private folder */
    char *report;       /* in it */
    const char *traces; /* the folder for them */
    int64_t limit_ns;
};

struct probe {
    char *run_name;
    struct child_result child;
    bool timed_out;
    char *version, *works, *failed, *cpu_only; /* from the report, or NULL */
    char *last_output;                         /* its last line, or NULL */
};

/* Prepares the environment too. `traces` may be NULL for the scratch folder, which goes when gputrace exits. */
const struct probe_place *probe_place_open(const char *traces, int64_t limit_ns);

struct probe probe_run(const struct probe_place *place, char *const *command);
bool probe_succeeded(const struct probe *probe);
void probe_free(struct probe *probe);
