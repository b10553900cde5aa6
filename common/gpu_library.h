/* Recognises GPU libraries by their file names. */
#pragma once

#include "common/signature.h"

enum version_form {
    VERSION_NONE,
    VERSION_RETURNED,
    VERSION_PACKED,
    VERSION_PROPERTY
};

/* From common/api/libraries/. Arrays, since pointers would have to be relocated in every process. */
extern const struct family_description {
    enum family product;
    enum version_form version_form;
    unsigned newest; /* the last major version whose headers the tables were made from */
    char title[16], files[32], version_function[24], log_switches[64], not_ready[24];
} family_descriptions[FAMILY_COUNT];

/* "libcudnn_ops" for "/lib/libcudnn_ops.so.9", and for a wheel's renamed "libcudnn_ops-1a2b3c4d.so.9". */
struct span gpu_library_stem(const char *path);

bool gpu_library_is_known(const char *path);

/* Whose functions the library holds; FAMILY_NONE if its calls are not traced. */
enum family gpu_library_family(const char *path);

const char *path_base(const char *path);
