#include "client/client.h"

#include <dlfcn.h>
#include <search.h>

enum {
    MAX_DEVICES = 16,
    HANDLE_MAGIC = 0x48414e44
};

static _Atomic bool initialized;
static _Atomic CUcontext primary_contexts[MAX_DEVICES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void *client_look_up(const char *name, int version, int flags) {
    static __typeof__(&cuGetProcAddress_v2) _Atomic get_address;
    if (!get_address) {
        void *driver = dlopen("libcuda.so.1", RTLD_NOW);
        get_address = driver ? dlsym(driver, "cuGetProcAddress_v2") : NULL;
    }
    void *address = NULL;
    return get_address && get_address(name, &address, version, flags, NULL) == CUDA_SUCCESS ? address : NULL;
}

static void forget_driver(void) {
    initialized = false;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_driver);
}

/* Even a driver that is too old tells its version. */
int client_driver_version(int *version) {
    return DRIVER_AT(2020, __typeof__(&cuDriverGetVersion), "cuDriverGetVersion", version);
}

int client_initialize(void) {
    if (initialized)
        return 0;
    int version = 0;
    TRY(client_driver_version(&version));
    if (version < ABI_VERSION)
        return CLIENT_NO_DRIVER;
    TRY(DRIVER(cuInit, 0));
    initialized = true;
    return 0;
}

int client_select_device(int device) {
    TRY(client_initialize());
    if (device < 0 || device >= MAX_DEVICES)
        return CUDA_ERROR_INVALID_DEVICE;
    CUcontext context = primary_contexts[device];
    if (!context || !sim_context_of(context)->id) {
        TRY(DRIVER(cuDevicePrimaryCtxRetain, &context, device));
        primary_contexts[device] = context;
    }
    return context == sim_thread.context ? 0 : DRIVER(cuCtxSetCurrent, context);
}

int client_current_device(void) {
    return sim_thread.context ? sim_context_of(sim_thread.context)->device : 0;
}

int client_activate(void) {
    if (sim_thread.context && sim_context_of(sim_thread.context)->id)
        return 0;
    return client_select_device(client_current_device());
}

struct labelled_kernel {
    const char *label;
    CUkernel kernel;
};

static void *kernels;

static int by_label(const void *a, const void *b) {
    return strcmp(((const struct labelled_kernel *)a)->label, ((const struct labelled_kernel *)b)->label);
}

static CUkernel known_kernel(const char *label) {
    LOCKED(&lock);
    struct labelled_kernel **found = tfind(&(struct labelled_kernel){label, NULL}, &kernels, by_label);
    return found ? (*found)->kernel : NULL;
}

static int load_kernel(const char *label, CUkernel *kernel) {
    char name[512];
    CUlibrary library = NULL;
    snprintf(name, sizeof name, "_ZN6gpusim%zu%sEv", strlen(label), label);
    TRY(DRIVER(cuLibraryLoadData, &library, "", NULL, NULL, 0, NULL, NULL, 0));
    TRY(DRIVER(cuLibraryGetKernel, kernel, library, name));
    struct labelled_kernel *entry = sim_allocate(sizeof *entry);
    *entry = (struct labelled_kernel){strdup(label), *kernel};
    LOCKED(&lock);
    tsearch(entry, &kernels, by_label);
    return 0;
}

int client_launch(CUstream stream, const char *label) {
    TRY(client_activate());
    CUkernel kernel = known_kernel(label);
    if (!kernel)
        TRY(load_kernel(label, &kernel));
    return DRIVER(cuLaunchKernel, (CUfunction)kernel, 108, 1, 1, 256, 1, 1, 0, stream, NULL, NULL);
}

struct client_handle *client_handle_create(void) {
    /* Creation needs a little device memory, so it fails on a full device and in a faulted context. */
    size_t free_bytes = 0, total_bytes;
    if (client_activate() || DRIVER(cuMemGetInfo, &free_bytes, &total_bytes) || free_bytes < 1 << 20)
        return NULL;
    struct client_handle *handle = sim_allocate(sizeof *handle);
    handle->magic = HANDLE_MAGIC;
    return handle;
}

void client_handle_destroy(struct client_handle *handle) {
    explicit_bzero(handle, sizeof *handle);
    free(handle);
}

bool client_handle_is_valid(const struct client_handle *handle) {
    return handle && handle->magic == HANDLE_MAGIC;
}
