/* The thread's last error, the log, and versions. */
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
    if (client_driver_version(version))
        *version = 0;
    return cudaSuccess;
}

#if CUDART_VERSION >= 13000
/* The log is the driver's, and needs neither a context nor cuInit. */
#define LOG_FUNCTION(name, parameters, driver_call) \
    cudaError_t name parameters {                   \
        RUNTIME_CALL();                             \
        return runtime_result(driver_call);         \
    }

/* clang-format off */
LOG_FUNCTION(cudaLogsCurrent, (cudaLogIterator *iterator, unsigned flags), DRIVER(cuLogsCurrent, iterator, flags))
LOG_FUNCTION(cudaLogsDumpToMemory, (cudaLogIterator *iterator, char *buffer, size_t *size, unsigned flags),
             DRIVER(cuLogsDumpToMemory, iterator, buffer, size, flags))
LOG_FUNCTION(cudaLogsDumpToFile, (cudaLogIterator *iterator, const char *path, unsigned flags),
             DRIVER(cuLogsDumpToFile, iterator, path, flags))
LOG_FUNCTION(cudaLogsRegisterCallback, (cudaLogsCallback_t function, void *data, cudaLogsCallbackHandle *handle),
             DRIVER(cuLogsRegisterCallback, (CUlogsCallback)function, data, handle))
LOG_FUNCTION(cudaLogsUnregisterCallback, (cudaLogsCallbackHandle handle), DRIVER(cuLogsUnregisterCallback, handle))
/* clang-format on */
#endif
