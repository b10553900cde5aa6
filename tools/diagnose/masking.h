/* Hides who and where a run was, in text that is going to be published. */
#pragma once

#include "tools/base/text.h"
#include "tools/trace/run.h"

#include <sys/stat.h>

struct mask {
    const char *secret, *replacement;
};

/* The home folders and host names of a run's processes. */
struct masks {
    struct mask *items;
    size_t count;
    VECTOR(struct stat) homes; /* those that this machine has */
    struct map places;         /* the paths that have been held against them */
};

struct masks masks_of(const struct run *run);
void masks_free(struct masks *masks);
void masks_apply(struct masks *masks, struct text *result, const char *text);

/* The same for the string values of JSON from render/json.h. Keys stay, whatever the host is called. */
void masks_apply_to_json(struct masks *masks, struct text *result, struct span json);
