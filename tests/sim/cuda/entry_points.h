/* The driver's functions by base name and ABI, generated from cudaTypedefs.h. */
#pragma once

#include <stdbool.h>

struct entry_point {
    const char *name;
    int version;
    bool per_thread;
    void *address;
};

/* Ends with a NULL name. The rows of one name are in order of version. */
extern const struct entry_point entry_points[];
