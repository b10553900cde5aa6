/* The runtime turns each call into driver calls. The two share their status numbers, streams, events and graphs. */
#pragma once

#include "client/client.h"

#include <cuda_runtime_api.h>

/* Keeps a failure for cudaGetLastError. */
HIDDEN cudaError_t runtime_result(int status);
/* The driver's handle for a kernel's host stub, or for a cudaKernel_t. */
HIDDEN int runtime_find_kernel(const void *stub, CUfunction *function);

#define RUNTIME_TRY(call) TRY(runtime_result(call))

#define RUNTIME_CALL() \
    SIM_COUNT();       \
    RUNTIME_TRY(sim_frame.injected_status)

/* Opens a function that needs the driver. */
#define DEVICE_CALL() \
    RUNTIME_CALL();   \
    RUNTIME_TRY(client_initialize())

/* Opens a function that needs a context. */
#define CONTEXT_CALL() \
    RUNTIME_CALL();    \
    RUNTIME_TRY(client_activate())

/* Defines a function that is one driver call in the thread's context. */
#define FORWARD(name, parameters, driver_call) \
    cudaError_t name parameters {              \
        CONTEXT_CALL();                        \
        return runtime_result(driver_call);    \
    }

static inline CUdeviceptr as_device_pointer(const void *pointer) {
    return (uintptr_t)pointer;
}
