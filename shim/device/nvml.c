#include "shim/device/nvml.h"

#include "shim/bind/dl_error.h"
#include "shim/bind/next.h"

#include <dlfcn.h>

struct nvml nvml;

bool nvml_open(void) {
    void *handle = NEXT(dlopen)("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (handle) {
#define FIND(name, ...) nvml.name = NEXT(dlsym)(handle, "nvml" #name);
        FOR_EACH_NVML_FUNCTION(FIND)
    }
    dl_error_discard_own();
    return nvml.Init_v2 && nvml.Init_v2() == 0;
}
