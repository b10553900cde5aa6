/* What goes with what. CUDA versions are 1000 * major + 10 * minor. Anything newer than the tables is unknown. */
#pragma once

#include "tools/analysis/libraries.h"
#include "tools/render/units.h"

/* All zeros is unknown. */
struct cuda_range {
    int64_t first, last;
};

/* "CUDA 9.0", "CUDA 10.1 to 10.2" or "CUDA 12". */
struct word cuda_range_name(struct cuda_range range);

/* The toolkits that ship a file of this name, or that a cuDNN of this name can have been built for. */
struct cuda_range cuda_of_soname(const char *soname);

/* The same, narrowed by the library's full version and by what it reported. */
struct cuda_range cuda_of_library(const struct library *library);

/* The oldest driver that runs a toolkit's programs, and the oldest with all its features. NULL when unknown. */
const char *driver_minimum_for(int64_t cuda);
const char *driver_matching(int64_t cuda);

/* Whether a driver for one CUDA version refuses programs that were built with another. */
bool driver_refuses(int64_t driver_cuda, int64_t cuda);

struct architecture {
    int first_capability, last_capability; /* 10 * major + minor */
    const char *name;
    int64_t first_cuda;    /* whose native code runs on it */
    int64_t last_cuda;     /* 0 while it is supported */
    int64_t dropped_cudnn; /* the first cuDNN without it, as version_number gives it, or 0 */
};

/* NULL when unknown. */
const struct architecture *architecture_of(int64_t major, int64_t minor);

extern const int64_t newest_known_cuda, newest_known_cudnn;

/* "9.10.2.21" gives 9010002. -1 without at least a major and a minor. */
int64_t version_number(const char *version);

/* What follows ".so." in a file's name, or "". */
const char *soname_suffix(const char *path);
