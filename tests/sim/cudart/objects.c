/* The calls on memory, streams and events that have no per-thread form. */
#include "cudart/runtime.h"

/* Unlike the driver, the runtime accepts a request for no bytes. */
static int allocate_nothing(void **pointer) {
    *pointer = NULL;
    return cudaSuccess;
}

/* clang-format off */
FORWARD(cudaMalloc, (void **pointer, size_t size),
        size ? DRIVER(cuMemAlloc, (CUdeviceptr *)pointer, size) : allocate_nothing(pointer))
FORWARD(cudaMallocPitch, (void **pointer, size_t *pitch, size_t width, size_t height),
        DRIVER(cuMemAllocPitch, (CUdeviceptr *)pointer, pitch, width, height, 4))
FORWARD(cudaMallocManaged, (void **pointer, size_t size, unsigned flags),
        DRIVER(cuMemAllocManaged, (CUdeviceptr *)pointer, size, flags))
FORWARD(cudaFree, (void *pointer), pointer ? DRIVER(cuMemFree, as_device_pointer(pointer)) : 0)
FORWARD(cudaMallocHost, (void **pointer, size_t size),
        size ? DRIVER(cuMemHostAlloc, pointer, size, 0) : allocate_nothing(pointer))
FORWARD(cudaHostAlloc, (void **pointer, size_t size, unsigned flags),
        size ? DRIVER(cuMemHostAlloc, pointer, size, flags) : allocate_nothing(pointer))
FORWARD(cudaFreeHost, (void *pointer), DRIVER(cuMemFreeHost, pointer))
FORWARD(cudaHostRegister, (void *pointer, size_t size, unsigned flags), DRIVER(cuMemHostRegister, pointer, size, flags))
FORWARD(cudaHostUnregister, (void *pointer), DRIVER(cuMemHostUnregister, pointer))
FORWARD(cudaMemcpyPeer, (void *target, int target_device, const void *source, int source_device, size_t bytes),
        DRIVER(cuMemcpy, as_device_pointer(target), as_device_pointer(source), bytes))
FORWARD(cudaMemcpyPeerAsync,
        (void *target, int target_device, const void *source, int source_device, size_t bytes, cudaStream_t stream),
        DRIVER(cuMemcpyAsync, as_device_pointer(target), as_device_pointer(source), bytes, stream))
FORWARD(cudaMemGetInfo, (size_t *free_bytes, size_t *total_bytes), DRIVER(cuMemGetInfo, free_bytes, total_bytes))

FORWARD(cudaStreamCreate, (cudaStream_t *stream), DRIVER(cuStreamCreate, stream, 0))
FORWARD(cudaStreamCreateWithFlags, (cudaStream_t *stream, unsigned flags), DRIVER(cuStreamCreate, stream, flags))
FORWARD(cudaStreamCreateWithPriority, (cudaStream_t *stream, unsigned flags, int priority),
        DRIVER(cuStreamCreateWithPriority, stream, flags, priority))
FORWARD(cudaStreamDestroy, (cudaStream_t stream), DRIVER(cuStreamDestroy, stream))
FORWARD(cudaThreadExchangeStreamCaptureMode, (enum cudaStreamCaptureMode *mode),
        DRIVER(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *)mode))

FORWARD(cudaEventCreate, (cudaEvent_t *event), DRIVER(cuEventCreate, event, 0))
FORWARD(cudaEventCreateWithFlags, (cudaEvent_t *event, unsigned flags), DRIVER(cuEventCreate, event, flags))
FORWARD(cudaEventDestroy, (cudaEvent_t event), DRIVER(cuEventDestroy, event))
FORWARD(cudaEventQuery, (cudaEvent_t event), DRIVER(cuEventQuery, event))
FORWARD(cudaEventSynchronize, (cudaEvent_t event), DRIVER(cuEventSynchronize, event))
FORWARD(cudaEventElapsedTime, (float *milliseconds, cudaEvent_t start, cudaEvent_t end),
        DRIVER(cuEventElapsedTime, milliseconds, start, end))
/* clang-format on */

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *pointer) {
    DEVICE_CALL();
    CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                    CU_POINTER_ATTRIBUTE_DEVICE_POINTER};
    void *values[] = {&attributes->type, &attributes->device, &attributes->devicePointer};
    RUNTIME_TRY(DRIVER(cuPointerGetAttributes, COUNT_OF(wanted), wanted, values, as_device_pointer(pointer)));
    attributes->hostPointer = attributes->type == cudaMemoryTypeHost ? (void *)pointer : NULL;
    return cudaSuccess;
}
