/* Where each GPU library comes from, and the commands that install it. */
#pragma once

#include "tools/diagnose/inquiry.h"

struct package {
    const char *stems;
    const char *product; /* "cuBLAS" */
    const char *wheel;   /* without its -cuNN, or NULL */
    const char *conda;   /* on conda-forge, or NULL */
    bool is_optional;    /* programs look for it, and do without */
};

/* NULL for a file that is not a GPU library. */
const struct package *package_of(const char *file);

/* Says which package has the file, and how to install it. */
void advise_install(struct inquiry *inquiry, struct finding *finding, const char *file);

/* For a loaded library that came from a wheel, adds the command that restores all its files. */
bool advise_reinstall(struct inquiry *inquiry, struct finding *finding, const struct library *library);
