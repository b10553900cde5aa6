#include "shim/device/nvml.h"

#include "shim/base/pages.h"
#include "shim/bind/dl_error.h"
#include "shim/bind/next.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <pthread.h>

struct nvml nvml;

/* Before 2.32, a second libc takes static TLS that a library of the program's may need later. */
static bool has_room_for_namespace(void) {
    struct span version = span_of(gnu_get_libc_version());
    uint64_t major = span_number(span_cut(&version, '.'));
    return major > 2 || span_number(span_cut(&version, '.')) >= 32;
}

/* Both libcs number their keys from 0, and keep the values in one place in the thread. */
static void clear_thread_keys(void) {
    for (pthread_key_t key = 0; key < PTHREAD_KEYS_MAX; key++)
        pthread_setspecific(key, NULL);
}

/* The second libc would go on reading an array that the program's setenv may free. */
static void copy_environment(char ***theirs) {
    size_t count = 0;
    if (!theirs || !*theirs)
        return;
    while ((*theirs)[count])
        count++;
    char **copy = pages_map((count + 1) * sizeof *copy);
    if (copy)
        memcpy((void *)copy, (const void *)*theirs, count * sizeof *copy);
    *theirs = copy;
}

bool nvml_open(void) {
    void *handle =
        has_room_for_namespace() ? NEXT(dlmopen)(LM_ID_NEWLM, "libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL) : NULL;
    if (handle) {
        copy_environment((char ***)NEXT(dlsym)(handle, "environ"));
#define FIND(name, ...) nvml.name = NEXT(dlsym)(handle, "nvml" #name);
        FOR_EACH_NVML_FUNCTION(FIND)
    }
    dl_error_discard_own();
    if (!nvml.Init_v2)
        return false;
    clear_thread_keys();
    return nvml.Init_v2() == 0;
}

void nvml_leave(void) {
    if (nvml.Init_v2)
        clear_thread_keys();
}
