/* How the runtime and the libraries reach the driver. Each links its own copy, as each real one has its own runtime. */
#pragma once

#include "core/hooks.h"
#include "core/sim.h"

#define HIDDEN __attribute__((visibility("hidden")))

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define LOOKUP_FLAGS CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
#else
#define LOOKUP_FLAGS CU_GET_PROC_ADDRESS_LEGACY_STREAM
#endif

enum {
    /* A library works with any driver of its major release, so it asks for the ABIs of the first. */
    ABI_VERSION = CUDA_VERSION / 1000 * 1000,
    CLIENT_NO_DRIVER = 35 /* cudaErrorInsufficientDriver */
};

/* Calls a driver function through the pointer that cuGetProcAddress gives. */
#define DRIVER(name, ...) DRIVER_AT(ABI_VERSION, __typeof__(&name), #name, __VA_ARGS__)

#define DRIVER_AT(version, Type, name, ...)                                              \
    __extension__({                                                                      \
        static void *_Atomic driver_function;                                            \
        Type driver_call = client_cached(&driver_function, name, version, LOOKUP_FLAGS); \
        driver_call ? (int)driver_call(__VA_ARGS__) : CLIENT_NO_DRIVER;                  \
    })

HIDDEN void *client_look_up(const char *name, int version, int flags);

static inline void *client_cached(void *_Atomic *cache, const char *name, int version, int flags) {
    if (!*cache)
        *cache = client_look_up(name, version, flags);
    return *cache;
}

HIDDEN int client_driver_version(int *version);
HIDDEN int client_initialize(void);
/* Makes the primary context of `device` current. */
HIDDEN int client_select_device(int device);
/* Gives the thread a live context if it has none. */
HIDDEN int client_activate(void);
HIDDEN int client_current_device(void);
/* Launches the kernel `gpusim::<label>()`. */
HIDDEN int client_launch(CUstream stream, const char *label);
/* The name of one of this library's statuses, or NULL. Generated from its header. */
HIDDEN const char *status_name(int status);

static inline const char *status_text(int status) {
    const char *name = status_name(status);
    return name ? name : "unrecognized error code";
}

/* The handle of cuDNN and of cuBLAS. */
struct client_handle {
    uint64_t magic;
    CUstream stream;
    int math_mode, pointer_mode;
};

HIDDEN struct client_handle *client_handle_create(void);
HIDDEN void client_handle_destroy(struct client_handle *handle);
/* Crashes on a wild pointer, as the real libraries do. */
HIDDEN bool client_handle_is_valid(const struct client_handle *handle);
