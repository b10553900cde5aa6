/* Recognises GPU libraries by their file names. */
#pragma once

#include "common/signature.h"

/* "libcudnn_ops" for "/lib/libcudnn_ops.so.9", and for a wheel's renamed "libcudnn_ops-1a2b3c4d.so.9". */
struct span gpu_library_stem(const char *path);

bool gpu_library_is_known(const char *path);

/* Whose functions the library holds; FAMILY_NONE if its calls are not traced. */
enum family gpu_library_family(const char *path);

const char *path_base(const char *path);
