#include "common/gpu_library.h"

static const struct {
    char stem[28]; /* a trailing * stands for any rest */
    uint8_t family;
} libraries[] = {
    {"libcuda", FAMILY_DRIVER},
    {"libcudart", FAMILY_RUNTIME},
    {"libcudnn", FAMILY_CUDNN},
    {"libcudnn_*", FAMILY_CUDNN},
    {"libcublas", FAMILY_CUBLAS},
    {"libcublasLt", FAMILY_CUBLASLT},
    {"libnccl", FAMILY_NCCL},
    {"libcufft*", FAMILY_NONE},
    {"libcufile*", FAMILY_NONE},
    {"libcupti", FAMILY_CUPTI},
    {"libcurand", FAMILY_NONE},
    {"libcusolver*", FAMILY_NONE},
    {"libcusparse*", FAMILY_NONE},
    {"libcutensor*", FAMILY_NONE},
    {"libcudss*", FAMILY_NONE},
    {"libnpp*", FAMILY_NONE},
    {"libnvblas", FAMILY_NONE},
    {"libnvcuvid", FAMILY_NONE},
    {"libnvfatbin", FAMILY_NONE},
    {"libnvidia-ml", FAMILY_NONE},
    {"libnvidia-nvvm*", FAMILY_NONE},
    {"libnvidia-ptxjitcompiler", FAMILY_NONE},
    {"libnvinfer*", FAMILY_NONE},
    {"libnvJitLink", FAMILY_NONE},
    {"libnvjpeg*", FAMILY_NONE},
    {"libnvrtc", FAMILY_NONE},
    {"libnvrtc-builtins*", FAMILY_NONE},
    {"libnvshmem*", FAMILY_NONE},
    {"libnvToolsExt", FAMILY_NONE},
    {"libnvvm", FAMILY_NONE},
};

enum {
    LIBRARY_COUNT = sizeof libraries / sizeof *libraries,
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

static size_t find(const char *path) {
    struct span stem = gpu_library_stem(path);
    for (size_t i = 0; i < LIBRARY_COUNT; i++) {
        struct span known = span_of(libraries[i].stem);
        struct span compared = stem;
        if (known.text[known.length - 1] == '*' && stem.length >= --known.length)
            compared.length = known.length;
        if (span_equals(compared, known))
            return i;
    }
    return LIBRARY_COUNT;
}

bool gpu_library_is_known(const char *path) {
    return find(path) < LIBRARY_COUNT;
}

enum family gpu_library_family(const char *path) {
    size_t index = find(path);
    return index < LIBRARY_COUNT ? (enum family)libraries[index].family : FAMILY_NONE;
}
