/* cuBLAS handles. Each computing function is generated, and launches one kernel named after it. */
#include "client/client.h"

#include <cublas_v2.h>

#define HANDLE_CALL()                                                   \
    SIM_CALL();                                                         \
    struct client_handle *const state = (struct client_handle *)handle; \
    if (!client_handle_is_valid(state))                                 \
    return CUBLAS_STATUS_NOT_INITIALIZED

int launch_for_call(const struct client_handle *handle) {
    if (!client_handle_is_valid(handle))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    return client_launch(handle->stream, sim_thread.function) ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    SIM_CALL();
    struct client_handle *created = client_handle_create();
    if (!created)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = (cublasHandle_t)created;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    HANDLE_CALL();
    client_handle_destroy(state);
    return CUBLAS_STATUS_SUCCESS;
}

#define ACCESSORS(setter, getter, Type, member)                             \
    cublasStatus_t setter(cublasHandle_t handle, Type value) {              \
        HANDLE_CALL();                                                      \
        state->member = value;                                              \
        return CUBLAS_STATUS_SUCCESS;                                       \
    }                                                                       \
    cublasStatus_t getter(cublasHandle_t handle, __typeof__(Type) *value) { \
        HANDLE_CALL();                                                      \
        *value = state->member;                                             \
        return CUBLAS_STATUS_SUCCESS;                                       \
    }

ACCESSORS(cublasSetStream, cublasGetStream, cudaStream_t, stream)
ACCESSORS(cublasSetMathMode, cublasGetMathMode, cublasMath_t, math_mode)
ACCESSORS(cublasSetPointerMode, cublasGetPointerMode, cublasPointerMode_t, pointer_mode)

cublasStatus_t cublasGetVersion(cublasHandle_t handle, int *version) {
    SIM_CALL();
    *version = CUBLAS_VERSION;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetProperty(libraryPropertyType type, int *value) {
    SIM_CALL();
    *value = type == MAJOR_VERSION ? CUBLAS_VER_MAJOR : type == MINOR_VERSION ? CUBLAS_VER_MINOR : CUBLAS_VER_PATCH;
    return CUBLAS_STATUS_SUCCESS;
}

size_t cublasGetCudartVersion(void) {
    SIM_COUNT();
    return CUDA_VERSION;
}

const char *cublasGetStatusName(cublasStatus_t status) {
    SIM_COUNT();
    return status_text(status);
}

const char *cublasGetStatusString(cublasStatus_t status) {
    SIM_COUNT();
    return status_text(status);
}
