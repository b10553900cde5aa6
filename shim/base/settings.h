/* The GPUTRACE_ variables, read once at the start. */
#pragma once

#include "shim/base/say.h"
#include "shim/base/text.h"

enum timing_mode {
    TIMING_AUTO,
    TIMING_CUPTI,
    TIMING_EVENTS,
    TIMING_SAMPLED,
    TIMING_OFF
};

enum record_mode {
    RECORD_AUTO,
    RECORD_WORK,
    RECORD_ALL
};

extern struct settings {
    const char *folder;
    const char *run;
    const char *include, *exclude;
    const char *library_path; /* LD_LIBRARY_PATH as the loader read it */
    uint64_t max_size;        /* 0 for no cap */
    enum timing_mode timing;
    uint64_t cupti_records; /* after which `auto` goes on sampled */
    enum record_mode record;
    uint64_t full_calls; /* that `auto` records in full before it takes the short path */
    bool frameworks, nvml, sync, quiet, paused;
} settings;

enum {
    SMALLEST_MAX_SIZE = 1 << 20
};

void settings_read(void);

/* Waits for the first GPU event, so that a process without one stays silent. */
void settings_warn_once(void);

bool settings_include(struct span function);

/* Reads `environ` itself, since a program may define a getenv that is not ready yet. */
const char *environment_get(const char *name);

/* Fails on anything but a number with an optional unit, such as 500M, 1.5G or 2GiB. */
bool size_parse(const char *text, uint64_t *size);
