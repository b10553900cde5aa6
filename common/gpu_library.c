#include "common/gpu_library.h"

const struct family_description family_descriptions[FAMILY_COUNT] = {
#define LIBRARY(constant, product, form, newest, word, ...) \
    [FAMILY_##constant] = {FAMILY_##product, VERSION_##form, newest, __VA_ARGS__},
#include "common/api/libraries.def"
};

/* Their loads are recorded, but not their calls. */
static const char untraced[] =
    "libcufft* libcufile* libcusolver* libcusparse* libcutensor* libcudss* libnpp* libnvblas libnvcuvid libnvfatbin "
    "libnvidia-ml libnvidia-nvvm* libnvidia-ptxjitcompiler libnvinfer* libnvjpeg* libnvrtc-builtins* libnvshmem* "
    "libnvToolsExt libnvvm";

enum {
    WHEEL_HASH_LENGTH = 8
};

const char *path_base(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

struct span gpu_library_stem(const char *path) {
    const char *name = path_base(path);
    const char *suffix = strstr(name, ".so");
    struct span stem = {name, suffix ? (size_t)(suffix - name) : 0};
    if (stem.length > WHEEL_HASH_LENGTH) {
        const char *hash = suffix - WHEEL_HASH_LENGTH;
        if (hash[-1] == '-' && strspn(hash, "0123456789abcdef") == WHEEL_HASH_LENGTH)
            stem.length -= WHEEL_HASH_LENGTH + 1;
    }
    return stem;
}

/* A last * stands for any rest. */
static bool is_among(struct span stem, const char *stems) {
    for (struct span rest = span_of(stems); rest.length;) {
        struct span known = span_cut(&rest, ' '), compared = stem;
        if (known.text[known.length - 1] == '*' && stem.length >= --known.length)
            compared.length = known.length;
        if (span_equals(compared, known))
            return true;
    }
    return false;
}

enum family gpu_library_family(const char *path) {
    struct span stem = gpu_library_stem(path);
    for (enum family family = FAMILY_NONE + 1; family < FAMILY_COUNT; family++)
        if (is_among(stem, family_descriptions[family].files))
            return family;
    return FAMILY_NONE;
}

bool gpu_library_is_known(const char *path) {
    return gpu_library_family(path) != FAMILY_NONE || is_among(gpu_library_stem(path), untraced);
}
