/* Choosing and describing devices. */
#include "cudart/runtime.h"

#include <stddef.h>

cudaError_t cudaGetDeviceCount(int *count) {
    RUNTIME_CALL();
    *count = 0;
    RUNTIME_TRY(client_initialize());
    return runtime_result(DRIVER(cuDeviceGetCount, count));
}

cudaError_t cudaGetDevice(int *device) {
    DEVICE_CALL();
    *device = client_current_device();
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    RUNTIME_CALL();
    return runtime_result(client_select_device(device));
}

cudaError_t cudaDeviceReset(void) {
    DEVICE_CALL();
    return runtime_result(DRIVER(cuDevicePrimaryCtxReset, client_current_device()));
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
    DEVICE_CALL();
    return runtime_result(DRIVER(cuDeviceGetAttribute, value, (CUdevice_attribute)attribute, device));
}

cudaError_t cudaDeviceGetPCIBusId(char *id, int length, int device) {
    DEVICE_CALL();
    return runtime_result(DRIVER(cuDeviceGetPCIBusId, id, length, device));
}

cudaError_t cudaDeviceCanAccessPeer(int *can_access, int device, int peer) {
    DEVICE_CALL();
    return runtime_result(DRIVER(cuDeviceCanAccessPeer, can_access, device, peer));
}

#define PROPERTY(member, attribute)                                                         \
    {offsetof(struct cudaDeviceProp, member), sizeof(((struct cudaDeviceProp *)0)->member), \
     CU_DEVICE_ATTRIBUTE_##attribute}

static const struct {
    size_t offset, size;
    CUdevice_attribute attribute;
} numeric_properties[] = {
    PROPERTY(major, COMPUTE_CAPABILITY_MAJOR),
    PROPERTY(minor, COMPUTE_CAPABILITY_MINOR),
    PROPERTY(pciBusID, PCI_BUS_ID),
    PROPERTY(multiProcessorCount, MULTIPROCESSOR_COUNT),
    PROPERTY(warpSize, WARP_SIZE),
    PROPERTY(maxThreadsPerBlock, MAX_THREADS_PER_BLOCK),
    PROPERTY(maxThreadsPerMultiProcessor, MAX_THREADS_PER_MULTIPROCESSOR),
    PROPERTY(maxBlocksPerMultiProcessor, MAX_BLOCKS_PER_MULTIPROCESSOR),
    PROPERTY(maxThreadsDim[0], MAX_BLOCK_DIM_X),
    PROPERTY(maxThreadsDim[1], MAX_BLOCK_DIM_Y),
    PROPERTY(maxThreadsDim[2], MAX_BLOCK_DIM_Z),
    PROPERTY(maxGridSize[0], MAX_GRID_DIM_X),
    PROPERTY(maxGridSize[1], MAX_GRID_DIM_Y),
    PROPERTY(maxGridSize[2], MAX_GRID_DIM_Z),
    PROPERTY(sharedMemPerBlock, MAX_SHARED_MEMORY_PER_BLOCK),
    PROPERTY(sharedMemPerBlockOptin, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
    PROPERTY(sharedMemPerMultiprocessor, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
    PROPERTY(regsPerBlock, MAX_REGISTERS_PER_BLOCK),
    PROPERTY(regsPerMultiprocessor, MAX_REGISTERS_PER_MULTIPROCESSOR),
    PROPERTY(l2CacheSize, L2_CACHE_SIZE),
    PROPERTY(memoryBusWidth, GLOBAL_MEMORY_BUS_WIDTH),
#if CUDART_VERSION < 13000
    PROPERTY(clockRate, CLOCK_RATE),
    PROPERTY(memoryClockRate, MEMORY_CLOCK_RATE),
#endif
    PROPERTY(unifiedAddressing, UNIFIED_ADDRESSING),
    PROPERTY(memoryPoolsSupported, MEMORY_POOLS_SUPPORTED),
};

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    DEVICE_CALL();
    memset(properties, 0, sizeof *properties);
    RUNTIME_TRY(DRIVER(cuDeviceGetName, properties->name, sizeof properties->name, device));
    RUNTIME_TRY(DRIVER(cuDeviceTotalMem, &properties->totalGlobalMem, device));
    RUNTIME_TRY(DRIVER(cuDeviceGetUuid, &properties->uuid, device));
    for (size_t i = 0; i < COUNT_OF(numeric_properties); i++) {
        int value = 0;
        RUNTIME_TRY(DRIVER(cuDeviceGetAttribute, &value, numeric_properties[i].attribute, device));
        void *member = (char *)properties + numeric_properties[i].offset;
        if (numeric_properties[i].size == sizeof(size_t))
            *(size_t *)member = value;
        else
            *(int *)member = value;
    }
    return cudaSuccess;
}

#if CUDART_VERSION < 13000
FORWARD(cudaDeviceSynchronize, (void), DRIVER(cuCtxSynchronize))
#else
FORWARD(cudaDeviceSynchronize, (void),
        DRIVER_AT(13000, __typeof__(&cuCtxSynchronize_v2), "cuCtxSynchronize", sim_thread.context))
#endif
FORWARD(cudaDeviceGetStreamPriorityRange, (int *least, int *greatest),
        DRIVER(cuCtxGetStreamPriorityRange, least, greatest))
