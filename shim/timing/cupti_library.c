#include "shim/timing/cupti_library.h"

#include "common/gpu_library.h"
#include "shim/base/files.h"
#include "shim/base/settings.h"
#include "shim/bind/next.h"
#include "shim/bind/scan.h"
#include "shim/device/driver.h"

#include <dlfcn.h>

enum {
    OLDEST_CUPTI = 11
};

struct cupti cupti;

static const struct module *loaded_library(const char *stem) {
    for (unsigned i = 0; module_by_index(i); i++) {
        const struct module *module = module_by_index(i);
        if (LOAD(module->end) && module->library && span_is(gpu_library_stem(module->soname), stem))
            return module;
    }
    return NULL;
}

static bool try_path(const char *path, void *handle) {
    *(void **)handle = NEXT(dlopen)(path, RTLD_LAZY | RTLD_LOCAL);
    return !*(void **)handle;
}

/* Before 12 the soname has the minor version too. */
static void *open_major(unsigned major, const struct module *neighbour) {
    static const char beside[][32] = {"", "/../../cuda_cupti/lib", "/../extras/CUPTI/lib64",
                                      "/../../../extras/CUPTI/lib64"};
    struct text path = text_open(PATH_CAPACITY);
    void *handle = NULL;
    for (size_t i = 0; neighbour && !handle && i < COUNT_OF(beside); i++) {
        text_truncate(&path, 0);
        text_format(&path, "%.*s%s/libcupti.so.%u*", SPAN_ARGUMENTS(path_folder(neighbour->library->path)), beside[i],
                    major);
        paths_matching(path.bytes, try_path, &handle);
    }
    for (int minor = major > 11 ? 0 : 8; !handle && minor >= 0; minor--) {
        text_truncate(&path, 0);
        text_format(&path, major > 11 ? "libcupti.so.%u" : "libcupti.so.%u.%d", major, minor);
        try_path(path.bytes, &handle);
    }
    text_close(&path);
    return handle;
}

/* One of the runtime's major version suits the driver too, and is the one that the framework would load. */
static void *open_library(void) {
    void *handle = NULL;
    const struct module *loaded = loaded_library("libcupti"), *runtime = loaded_library("libcudart");
    const char *given = environment_get("GPUTRACE_CUPTI");
    if (loaded || (given && *given)) {
        try_path(loaded ? loaded->path : given, &handle);
        return handle;
    }
    if (runtime)
        return runtime->library->version / 100 >= OLDEST_CUPTI ? open_major(runtime->library->version / 100, runtime)
                                                               : NULL;
    int version = 0;
    DRIVER(cuDriverGetVersion, &version);
    for (int major = version / 1000; major >= OLDEST_CUPTI && major < 100 && !handle; major--)
        handle = open_major((unsigned)major, loaded_library("libcublas"));
    return handle;
}

unsigned cupti_load(struct thread *thread, struct text *reason) {
    dl_error_collect(thread);
    void *handle = open_library();
    dl_error_discard_own();
    if (handle && !module_of_handle(handle))
        scan(thread, NULL);
    const struct module *module = handle ? module_of_handle(handle) : NULL;
    if (!module || !module->library) {
        const char *given = environment_get("GPUTRACE_CUPTI");
        text_add(reason, span_of(given && *given ? "GPUTRACE_CUPTI names no libcupti that loads"
                                                 : "no libcupti was found for this CUDA"));
        return 0;
    }
    const char *missing = NULL;
#define FIND(name, ...)                                                            \
    if (!(cupti.name = dynamic_address(&module->dynamic, span_of("cupti" #name)))) \
        missing = "cupti" #name;
    FOR_EACH_CUPTI_FUNCTION(FIND)
    if (missing)
        text_format(reason, "libcupti lacks %s", missing);
    return missing ? 0 : module->library->version / 100;
}
