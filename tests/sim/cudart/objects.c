/* The calls on memory, streams, events and graphs that have no per-thread form. */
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

FORWARD(cudaGraphCreate, (cudaGraph_t *graph, unsigned flags), DRIVER(cuGraphCreate, graph, flags))
FORWARD(cudaGraphGetNodes, (cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count),
        DRIVER(cuGraphGetNodes, graph, nodes, count))
FORWARD(cudaGraphInstantiate, (cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags),
        DRIVER(cuGraphInstantiateWithFlags, executable, graph, flags))
FORWARD(cudaGraphInstantiateWithFlags, (cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags),
        DRIVER(cuGraphInstantiateWithFlags, executable, graph, flags))
FORWARD(cudaGraphDestroy, (cudaGraph_t graph), DRIVER(cuGraphDestroy, graph))
FORWARD(cudaGraphExecDestroy, (cudaGraphExec_t executable), DRIVER(cuGraphExecDestroy, executable))
/* clang-format on */

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *pointer) {
    DEVICE_CALL();
    *attributes = (struct cudaPointerAttributes){.type = cudaMemoryTypeUnregistered, .device = cudaInvalidDeviceId};
    const CUdeviceptr address = as_device_pointer(pointer);
    /* Memory that the driver does not know is no error here. */
    if (DRIVER(cuPointerGetAttribute, &attributes->type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address))
        return cudaSuccess;
    attributes->devicePointer = (void *)pointer;
    attributes->hostPointer = attributes->type == cudaMemoryTypeHost ? (void *)pointer : NULL;
    return runtime_result(
        DRIVER(cuPointerGetAttribute, &attributes->device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address));
}
