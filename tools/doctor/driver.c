#include "tools/doctor/driver.h"

#include "tools/base/text.h"
#include "tools/render/units.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUEST "_GPUTRACE_PROBE_REPORT"

static FILE *report;
static void *driver;

static _Noreturn void give_up(const char *what, const char *why) {
    fprintf(report, "failed %s%s\n", what, why);
    exit(1);
}

static void *find(const char *name) {
    void *function = dlsym(driver, name);
    if (!function)
        give_up("libcuda.so.1 lacks ", name);
    return function;
}

static void check(const char *name, int status) {
    char why[40];
    snprintf(why, sizeof why, " gives status %d", status);
    if (status)
        give_up(name, why);
}

#define CALL(name, parameters, ...) \
    check(#name, ((int(*) parameters)find(#name))(__VA_ARGS__)) /* NOLINT(bugprone-macro-parentheses) */

static void list_devices(struct text *list) {
    int count = 0;
    CALL(cuDeviceGetCount, (int *), &count);
    if (count <= 0)
        give_up("there is no device", "");
    for (int i = 0; i < count; i++) {
        char name[256] = "";
        size_t memory = 0;
        int device = 0;
        CALL(cuDeviceGet, (int *, int), &device, i);
        CALL(cuDeviceGetName, (char *, int, int), name, sizeof name - 1, device);
        CALL(cuDeviceTotalMem_v2, (size_t *, int), &memory, device);
        text_format(list, "%s%s (%s)", i ? ", " : "", name, unit_bytes((int64_t)memory).text);
    }
}

/* Only the first, since a context takes memory from whoever uses the others. */
static void use_first_device(void) {
    int device = 0;
    void *context = NULL;
    unsigned long long memory = 0;
    CALL(cuDeviceGet, (int *, int), &device, 0);
    CALL(cuDevicePrimaryCtxRetain, (void **, int), &context, device);
    CALL(cuCtxSetCurrent, (void *), context);
    CALL(cuMemAlloc_v2, (unsigned long long *, size_t), &memory, 1024);
    CALL(cuMemsetD8_v2, (unsigned long long, unsigned char, size_t), memory, 0, 1024);
    CALL(cuStreamSynchronize, (void *), NULL);
    CALL(cuMemFree_v2, (unsigned long long), memory);
}

void driver_probe_if_asked(void) {
    const char *path = getenv(REQUEST);
    if (!path)
        return;
    if (!(report = fopen(path, "ae")))
        exit(1);
    if (!(driver = dlopen("libcuda.so.1", RTLD_NOW)))
        give_up("", dlerror());
    int version = 0;
    if (((int (*)(int *))find("cuDriverGetVersion"))(&version) == 0 && version > 0)
        fprintf(report, "version for CUDA %s\n", unit_cuda_version(version).text);
    fflush(report);
    struct text devices = {0};
    CALL(cuInit, (unsigned), 0);
    list_devices(&devices);
    use_first_device();
    fprintf(report, "works %s\n", text_string(&devices));
    text_free(&devices);
    exit(0);
}

struct probe driver_probe(const struct probe_place *place) {
    char *self = realpath("/proc/self/exe", NULL);
    setenv(REQUEST, place->report, 1);
    struct probe probe = probe_run(place, (char *[]){self ? self : "/proc/self/exe", "doctor", NULL});
    unsetenv(REQUEST);
    free(self);
    return probe;
}
