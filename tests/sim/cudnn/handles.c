/* cuDNN's handle, versions and statuses. */
#include "cudnn/library.h"

cudnnStatus_t launch_labelled(cudnnHandle_t handle, const char *label) {
    const struct client_handle *state = (struct client_handle *)handle;
    REQUIRE(client_handle_is_valid(state));
    return client_launch(state->stream, label) ? CUDNN_STATUS_EXECUTION_FAILED : CUDNN_STATUS_SUCCESS;
}

int launch_for_call(cudnnHandle_t handle) {
    return launch_labelled(handle, sim_thread.function);
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    SIM_CALL();
    if (client_activate())
        return CUDNN_STATUS_NOT_INITIALIZED;
    struct client_handle *created = client_handle_create();
    if (!created)
        return CUDNN_STATUS_INTERNAL_ERROR;
    *handle = (cudnnHandle_t)created;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    HANDLE_CALL();
    client_handle_destroy((struct client_handle *)handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    HANDLE_CALL();
    ((struct client_handle *)handle)->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t *stream) {
    HANDLE_CALL();
    *stream = ((struct client_handle *)handle)->stream;
    return CUDNN_STATUS_SUCCESS;
}

size_t cudnnGetVersion(void) {
    SIM_COUNT();
    return CUDNN_VERSION;
}

size_t cudnnGetCudartVersion(void) {
    SIM_COUNT();
    return sim_setting("GPUSIM_CUDNN_CUDART_VERSION", CUDA_VERSION);
}

size_t cudnnGetMaxDeviceVersion(void) {
    SIM_COUNT();
    return CUDNN_MAX_DEVICE_VERSION;
}

cudnnStatus_t cudnnGetProperty(libraryPropertyType type, int *value) {
    SIM_CALL();
    *value = type == MAJOR_VERSION ? CUDNN_MAJOR : type == MINOR_VERSION ? CUDNN_MINOR : CUDNN_PATCHLEVEL;
    return CUDNN_STATUS_SUCCESS;
}

const char *cudnnGetErrorString(cudnnStatus_t status) {
    SIM_COUNT();
    return status_text(status);
}

void cudnnGetLastErrorString(char *message, size_t size) {
    SIM_COUNT();
    if (size)
        *message = '\0';
}
