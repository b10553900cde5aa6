/* The thread's last error, and versions. */
#include "cudart/runtime.h"

static _Thread_local cudaError_t last_error;

cudaError_t runtime_result(int status) {
    if (status && status != cudaErrorNotReady)
        last_error = status;
    return status;
}

cudaError_t cudaGetLastError(void) {
    SIM_CALL();
    const cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

cudaError_t cudaPeekAtLastError(void) {
    SIM_CALL();
    return last_error;
}

const char *cudaGetErrorName(cudaError_t error) {
    SIM_COUNT();
    return status_text(error);
}

const char *cudaGetErrorString(cudaError_t error) {
    SIM_COUNT();
    return status_text(error);
}

cudaError_t cudaRuntimeGetVersion(int *version) {
    RUNTIME_CALL();
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version) {
    RUNTIME_CALL();
    if (DRIVER(cuDriverGetVersion, version))
        *version = 0;
    return cudaSuccess;
}
