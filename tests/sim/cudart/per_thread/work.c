/* Launches, copies and everything else that takes a stream. */
#include "cudart/runtime.h"

/* The headers rename the others. This is what nvcc 13 turns <<<>>> into. */
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define __cudaLaunchKernel __cudaLaunchKernel_ptsz
#endif

static int launch(const void *stub, dim3 grid, dim3 block, void **arguments, size_t shared_bytes, cudaStream_t stream) {
    CUfunction function = NULL;
    TRY(runtime_find_kernel(stub, &function));
    const int status = DRIVER(cuLaunchKernel, function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_bytes,
                              stream, arguments, NULL);
    return status == CUDA_ERROR_INVALID_VALUE ? cudaErrorInvalidConfiguration : status;
}

static int copy(void *target, const void *source, size_t bytes, enum cudaMemcpyKind kind) {
    switch (kind) {
    case cudaMemcpyHostToDevice:
        return DRIVER(cuMemcpyHtoD, as_device_pointer(target), source, bytes);
    case cudaMemcpyDeviceToHost:
        return DRIVER(cuMemcpyDtoH, target, as_device_pointer(source), bytes);
    case cudaMemcpyDeviceToDevice:
        return DRIVER(cuMemcpyDtoD, as_device_pointer(target), as_device_pointer(source), bytes);
    default:
        return DRIVER(cuMemcpy, as_device_pointer(target), as_device_pointer(source), bytes);
    }
}

static int copy_on(cudaStream_t stream, void *target, const void *source, size_t bytes, enum cudaMemcpyKind kind) {
    switch (kind) {
    case cudaMemcpyHostToDevice:
        return DRIVER(cuMemcpyHtoDAsync, as_device_pointer(target), source, bytes, stream);
    case cudaMemcpyDeviceToHost:
        return DRIVER(cuMemcpyDtoHAsync, target, as_device_pointer(source), bytes, stream);
    case cudaMemcpyDeviceToDevice:
        return DRIVER(cuMemcpyDtoDAsync, as_device_pointer(target), as_device_pointer(source), bytes, stream);
    default:
        return DRIVER(cuMemcpyAsync, as_device_pointer(target), as_device_pointer(source), bytes, stream);
    }
}

/* clang-format off */
FORWARD(cudaLaunchKernel,
        (const void *stub, dim3 grid, dim3 block, void **arguments, size_t shared_bytes, cudaStream_t stream),
        launch(stub, grid, block, arguments, shared_bytes, stream))
FORWARD(__cudaLaunchKernel,
        (cudaKernel_t kernel, dim3 grid, dim3 block, void **arguments, size_t shared_bytes, cudaStream_t stream),
        launch(kernel, grid, block, arguments, shared_bytes, stream))
FORWARD(cudaLaunchCooperativeKernel,
        (const void *stub, dim3 grid, dim3 block, void **arguments, size_t shared_bytes, cudaStream_t stream),
        launch(stub, grid, block, arguments, shared_bytes, stream))
FORWARD(cudaLaunchKernelExC, (const cudaLaunchConfig_t *config, const void *stub, void **arguments),
        launch(stub, config->gridDim, config->blockDim, arguments, config->dynamicSmemBytes, config->stream))
FORWARD(cudaLaunchHostFunc, (cudaStream_t stream, cudaHostFn_t function, void *data),
        DRIVER(cuLaunchHostFunc, stream, function, data))
FORWARD(cudaGraphLaunch, (cudaGraphExec_t executable, cudaStream_t stream), DRIVER(cuGraphLaunch, executable, stream))

FORWARD(cudaMemcpy, (void *target, const void *source, size_t bytes, enum cudaMemcpyKind kind),
        copy(target, source, bytes, kind))
FORWARD(cudaMemcpyAsync, (void *target, const void *source, size_t bytes, enum cudaMemcpyKind kind, cudaStream_t stream),
        copy_on(stream, target, source, bytes, kind))
FORWARD(cudaMemset, (void *target, int value, size_t bytes),
        DRIVER(cuMemsetD8, as_device_pointer(target), value, bytes))
FORWARD(cudaMemsetAsync, (void *target, int value, size_t bytes, cudaStream_t stream),
        DRIVER(cuMemsetD8Async, as_device_pointer(target), value, bytes, stream))
FORWARD(cudaMallocAsync, (void **pointer, size_t size, cudaStream_t stream),
        DRIVER(cuMemAllocAsync, (CUdeviceptr *)pointer, size, stream))
FORWARD(cudaMallocFromPoolAsync, (void **pointer, size_t size, cudaMemPool_t pool, cudaStream_t stream),
        DRIVER(cuMemAllocFromPoolAsync, (CUdeviceptr *)pointer, size, pool, stream))
FORWARD(cudaFreeAsync, (void *pointer, cudaStream_t stream), DRIVER(cuMemFreeAsync, as_device_pointer(pointer), stream))

FORWARD(cudaStreamSynchronize, (cudaStream_t stream), DRIVER(cuStreamSynchronize, stream))
FORWARD(cudaStreamQuery, (cudaStream_t stream), DRIVER(cuStreamQuery, stream))
FORWARD(cudaStreamGetFlags, (cudaStream_t stream, unsigned *flags), DRIVER(cuStreamGetFlags, stream, flags))
FORWARD(cudaStreamGetPriority, (cudaStream_t stream, int *priority), DRIVER(cuStreamGetPriority, stream, priority))
FORWARD(cudaStreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned flags),
        DRIVER(cuStreamWaitEvent, stream, event, flags))
FORWARD(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream), DRIVER(cuEventRecord, event, stream))
FORWARD(cudaEventRecordWithFlags, (cudaEvent_t event, cudaStream_t stream, unsigned flags),
        DRIVER(cuEventRecordWithFlags, event, stream, flags))

FORWARD(cudaStreamBeginCapture, (cudaStream_t stream, enum cudaStreamCaptureMode mode),
        DRIVER(cuStreamBeginCapture, stream, (CUstreamCaptureMode)mode))
FORWARD(cudaStreamBeginCaptureToGraph,
        (cudaStream_t stream, cudaGraph_t graph, const cudaGraphNode_t *dependencies, const cudaGraphEdgeData *edges,
         size_t count, enum cudaStreamCaptureMode mode),
        DRIVER_AT(12030, __typeof__(&cuStreamBeginCaptureToGraph), "cuStreamBeginCaptureToGraph", stream, graph,
                  dependencies, (const CUgraphEdgeData *)edges, count, (CUstreamCaptureMode)mode))
FORWARD(cudaStreamEndCapture, (cudaStream_t stream, cudaGraph_t *graph), DRIVER(cuStreamEndCapture, stream, graph))
FORWARD(cudaStreamIsCapturing, (cudaStream_t stream, enum cudaStreamCaptureStatus *status),
        DRIVER(cuStreamIsCapturing, stream, (CUstreamCaptureStatus *)status))
#if CUDART_VERSION >= 13000
FORWARD(cudaStreamGetCaptureInfo,
        (cudaStream_t stream, enum cudaStreamCaptureStatus *status, unsigned long long *id, cudaGraph_t *graph,
         const cudaGraphNode_t **dependencies, const cudaGraphEdgeData **edges, size_t *count),
        DRIVER(cuStreamGetCaptureInfo, stream, (CUstreamCaptureStatus *)status, (cuuint64_t *)id, graph, dependencies,
               (const CUgraphEdgeData **)edges, count))
#else
FORWARD(cudaStreamGetCaptureInfo,
        (cudaStream_t stream, enum cudaStreamCaptureStatus *status, unsigned long long *id, cudaGraph_t *graph,
         const cudaGraphNode_t **dependencies, size_t *count),
        DRIVER(cuStreamGetCaptureInfo, stream, (CUstreamCaptureStatus *)status, (cuuint64_t *)id, graph, dependencies,
               count))
#endif
/* clang-format on */

static int get_entry_point(const char *name, void **address, unsigned version, unsigned long long flags,
                           enum cudaDriverEntryPointQueryResult *result) {
    return DRIVER(cuGetProcAddress, name, address, (int)version, flags ? flags : LOOKUP_FLAGS,
                  (CUdriverProcAddressQueryResult *)result);
}

cudaError_t cudaGetDriverEntryPoint(const char *name, void **address, unsigned long long flags,
                                    enum cudaDriverEntryPointQueryResult *result) {
    DEVICE_CALL();
    return runtime_result(get_entry_point(name, address, CUDART_VERSION, flags, result));
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **address, unsigned version,
                                             unsigned long long flags, enum cudaDriverEntryPointQueryResult *result) {
    DEVICE_CALL();
    return runtime_result(get_entry_point(name, address, version, flags, result));
}
