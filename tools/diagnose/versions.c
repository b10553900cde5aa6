#include "tools/diagnose/versions.h"

#include "common/gpu_library.h"
#include "tools/base/pattern.h"

#include <stdio.h>

#define CUDNN(major, minor) ((major) * 1000000 + (minor) * 1000)

enum {
    ANY_MINOR = 990,
    FIRST_WITH_MINOR_COMPATIBILITY = 11000,
};

const int64_t newest_known_cuda = 13000 + ANY_MINOR, newest_known_cudnn = CUDNN(9, 999);

#define TOOLKIT "libcudart|libcublas|libcufft*|libcurand|libcusolver|libcusparse|libnvrtc*|libcupti|libnpp*|libnvblas"
#define BLAS "libcublas|libcublasLt|libnvblas"
#define NUMBERED_AS_CUDA "libcudart|libnvrtc|libcupti|libnvJitLink|libnvfatbin|libnpp*|" BLAS

static const struct {
    const char *stems, *suffix;
    struct cuda_range cuda;
} sonames[] = {
    {TOOLKIT, "7.5", {7050, 7050}},
    {TOOLKIT, "8.0", {8000, 8000}},
    {TOOLKIT, "9.0", {9000, 9000}},
    {TOOLKIT, "9.1", {9010, 9010}},
    {TOOLKIT, "9.2", {9020, 9020}},
    {TOOLKIT, "10.0", {10000, 10000}},
    {"libcudart|libnvrtc*|libcupti", "10.1", {10010, 10010}},
    {"libcudart|libnvrtc*|libcupti", "10.2", {10020, 10020}},
    {BLAS "|libcusparse|libnpp*", "10", {10010, 10020}},
    {"libcusolver", "10", {10010, 11000}},
    {"libcufft*", "10", {10010, 11080}},
    {"libcurand", "10", {10010, 13000 + ANY_MINOR}},
    {"libcudart", "11.0", {11000, 11080}},
    {"libnvrtc", "11.0", {11000, 11000}},
    {"libnvrtc", "11.1", {11010, 11010}},
    {"libnvrtc", "11.2", {11020, 11080}},
    {BLAS "|libcusparse|libnpp*", "11", {11000, 11080}},
    {"libcusolver", "11", {11010, 12000 + ANY_MINOR}},
    {"libcufft*", "11", {12000, 12000 + ANY_MINOR}},
    {NUMBERED_AS_CUDA, "12", {12000, 12000 + ANY_MINOR}},
    {"libcusparse", "12", {12000, 13000 + ANY_MINOR}},
    {"libcufft*|libcusolver", "12", {13000, 13000 + ANY_MINOR}},
    {NUMBERED_AS_CUDA, "13", {13000, 13000 + ANY_MINOR}},
    {"libcudnn", "5", {7050, 8000}},
    {"libcudnn", "6", {7050, 8000}},
    {"libcudnn", "7", {8000, 10020}},
    {"libcudnn*", "8", {10010, 12000 + ANY_MINOR}},
    {"libcudnn*", "9", {11000, 13000 + ANY_MINOR}},
};

/* The last toolkit for the cuDNN 7 releases before each. */
static const struct {
    int64_t before, last_cuda;
} early_cudnn[] = {{CUDNN(7, 1), 9010}, {CUDNN(7, 3), 9020}, {CUDNN(7, 5), 10000}};

static const struct {
    int64_t cuda;
    const char *minimum, *matching;
} drivers[] = {
    {8000, "375.26", "375.26"},     {9000, "384.81", "384.81"},        {9010, "390.46", "390.46"},
    {9020, "396.37", "396.37"},     {10000, "410.48", "410.48"},       {10010, "418.39", "418.39"},
    {10020, "440.33", "440.33"},    {11000, "450.51", "450.51"},       {11010, "450.80.02", "455.23"},
    {11020, "450.80.02", "460.27"}, {11030, "450.80.02", "465.19"},    {11040, "450.80.02", "470.42"},
    {11050, "450.80.02", "495.29"}, {11060, "450.80.02", "510.39"},    {11070, "450.80.02", "515.43"},
    {11080, "450.80.02", "520.61"}, {12000, "525.60.13", "525.60.13"}, {12010, "525.60.13", "530.30"},
    {12020, "525.60.13", "535.54"}, {12030, "525.60.13", "545.23"},    {12040, "525.60.13", "550.54"},
    {12050, "525.60.13", "555.42"}, {12060, "525.60.13", "560.28"},    {12080, "525.60.13", "570.26"},
    {12090, "525.60.13", "575.51"}, {13000, "580.65.06", "580.65.06"}, {13010, "580.65.06", "590.44"},
    {13020, "580.65.06", "595.45"}, {13030, "580.65.06", "610.43"},    {13040, "580.65.06", "615"},
    {13050, "580.65.06", "620"},
};

/* Code for X.y runs on X.z when z >= y, so a family counts from its first toolkit. Turing is the known exception. */
static const struct architecture architectures[] = {
    {20, 21, "Fermi", 0, 8000, CUDNN(5, 0)},
    {30, 32, "Kepler", 0, 10020, CUDNN(8, 9)},
    {35, 37, "Kepler", 0, 11080, CUDNN(8, 9)},
    {50, 53, "Maxwell", 0, 12000 + ANY_MINOR, CUDNN(9, 11)},
    {60, 62, "Pascal", 8000, 12000 + ANY_MINOR, CUDNN(9, 11)},
    {70, 72, "Volta", 9000, 12000 + ANY_MINOR, CUDNN(9, 11)},
    {75, 75, "Turing", 10000, 0, 0},
    {80, 88, "Ampere", 11000, 0, 0},
    {89, 89, "Ada", 11000, 0, 0},
    {90, 90, "Hopper", 11080, 0, 0},
    {100, 103, "Blackwell", 12080, 0, 0},
    {107, 107, "Rubin", 12080, 0, 0},
    {110, 110, "Blackwell", 13000, 0, 0},
    {120, 121, "Blackwell", 12080, 0, 0},
};

static struct word bound_name(int64_t cuda) {
    struct word word = unit_cuda_version(cuda);
    if (cuda % 1000 == ANY_MINOR)
        snprintf(word.text, sizeof word.text, "%d.x", (int)(cuda / 1000));
    return word;
}

struct word cuda_range_name(struct cuda_range range) {
    struct word word = {"an unknown CUDA"};
    if (range.last == range.first + ANY_MINOR || (range.first && range.last == range.first))
        snprintf(word.text, sizeof word.text, "CUDA %.12s", bound_name(range.last).text);
    else if (range.first)
        snprintf(word.text, sizeof word.text, "CUDA %.12s to %.12s", bound_name(range.first).text,
                 bound_name(range.last).text);
    return word;
}

const char *soname_suffix(const char *path) {
    const char *suffix = strstr(path_base(path), ".so.");
    return suffix ? suffix + strlen(".so.") : "";
}

/* A file's name may go on after its soname, so the longest suffix that fits wins. */
struct cuda_range cuda_of_soname(const char *soname) {
    struct span stem = gpu_library_stem(soname);
    char *name = string_format("%.*s", (int)stem.length, stem.text);
    const char *suffix = soname_suffix(soname);
    struct cuda_range range = {0};
    for (size_t i = 0, best = 0; i < COUNT_OF(sonames); i++) {
        size_t length = strlen(sonames[i].suffix);
        if (length > best && strncmp(suffix, sonames[i].suffix, length) == 0 &&
            (!suffix[length] || suffix[length] == '.') && name_matches(name, sonames[i].stems)) {
            best = length;
            range = sonames[i].cuda;
        }
    }
    free(name);
    return range;
}

int64_t version_number(const char *version) {
    if (!version || !strchr(version, '.'))
        return -1;
    struct span rest = span_of(version);
    int64_t number = 0;
    for (int part = 0; part < 3; part++)
        number = number * 1000 + (int64_t)((uint64_t)span_number(span_cut(&rest, '.')) % 1000);
    return number;
}

struct cuda_range cuda_of_library(const struct library *library) {
    int64_t reported = library->built_for_cuda ? span_number(span_of(library->built_for_cuda)) : 0;
    if (reported > 0 && reported < INT32_MAX)
        return (struct cuda_range){reported, reported};
    struct cuda_range range = cuda_of_soname(library->name);
    struct span stem = gpu_library_stem(library->name);
    const char *text = library_version(library);
    int64_t version = text && strcmp(text, soname_suffix(library->name)) != 0 ? version_number(text) : -1;
    int64_t as_cuda = version / 1000000 * 1000 + version / 1000 % 1000 * 10;
    if (span_is(stem, "libcudart") && as_cuda >= range.first && as_cuda <= range.last)
        return (struct cuda_range){as_cuda, as_cuda};
    for (size_t i = 0; span_is(stem, "libcudnn") && version >= CUDNN(7, 0) && i < COUNT_OF(early_cudnn); i++)
        if (range.first && version < early_cudnn[i].before)
            return (struct cuda_range){range.first, early_cudnn[i].last_cuda};
    return range;
}

const char *driver_minimum_for(int64_t cuda) {
    for (size_t i = 0; i < COUNT_OF(drivers); i++)
        if (drivers[i].cuda == cuda - cuda % 10)
            return drivers[i].minimum;
    return NULL;
}

const char *driver_matching(int64_t cuda) {
    for (size_t i = 0; i < COUNT_OF(drivers); i++)
        if (drivers[i].cuda == cuda - cuda % 10)
            return drivers[i].matching;
    return NULL;
}

bool driver_refuses(int64_t driver_cuda, int64_t cuda) {
    return cuda < FIRST_WITH_MINOR_COMPATIBILITY ? driver_cuda < cuda : driver_cuda / 1000 < cuda / 1000;
}

const struct architecture *architecture_of(int64_t major, int64_t minor) {
    for (size_t i = 0; major >= 0 && major < 100 && minor >= 0 && minor < 10 && i < COUNT_OF(architectures); i++)
        if (major * 10 + minor >= architectures[i].first_capability &&
            major * 10 + minor <= architectures[i].last_capability)
            return &architectures[i];
    return NULL;
}
