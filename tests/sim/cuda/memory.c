/* Allocating device and pinned memory. */
#include "cuda/driver.h"

static CUresult allocate(enum memory_kind kind, size_t size, void **address) {
    TRY(capture_check_unsafe_call());
    return memory_allocate(kind, size, address);
}

static CUresult release(const void *address, enum memory_kind kind) {
    TRY(capture_check_unsafe_call());
    return memory_free(address, kind);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    CONTEXT_CALL();
    return allocate(MEMORY_DEVICE, size, (void **)address);
}

CUresult cuMemAllocPitch(CUdeviceptr *address, size_t *pitch, size_t width, size_t height, unsigned element_size) {
    CONTEXT_CALL();
    *pitch = (width + 511) / 512 * 512;
    return allocate(MEMORY_DEVICE, *pitch * height, (void **)address);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
    CONTEXT_CALL();
    return allocate(MEMORY_MANAGED, size, (void **)address);
}

CUresult cuMemFree(CUdeviceptr address) {
    CONTEXT_CALL();
    return release(as_pointer(address), MEMORY_DEVICE);
}

CUresult cuMemAllocHost(void **address, size_t size) {
    CONTEXT_CALL();
    return allocate(MEMORY_PINNED, size, address);
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
    CONTEXT_CALL();
    return allocate(MEMORY_PINNED, size, address);
}

CUresult cuMemFreeHost(void *address) {
    CONTEXT_CALL();
    return release(address, MEMORY_PINNED);
}

CUresult cuMemHostRegister(void *address, size_t size, unsigned flags) {
    CONTEXT_CALL();
    return allocate(MEMORY_REGISTERED, size, &address);
}

CUresult cuMemHostUnregister(void *address) {
    CONTEXT_CALL();
    return release(address, MEMORY_REGISTERED);
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    CONTEXT_CALL();
    const struct device *device = &devices[sim_thread.context->shared.device];
    SET_OPTIONAL(free_bytes, device->memory - device->held_by_others - device->usage.live);
    SET_OPTIONAL(total_bytes, device->memory);
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    DRIVER_CALL();
    const struct allocation *allocation = memory_find(as_pointer(address));
    if (!allocation)
        return CUDA_ERROR_INVALID_VALUE;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = memory_device_of(as_pointer(address)) < 0 ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = allocation->context->shared.device;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = address;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = allocation->context;
        return CUDA_SUCCESS;
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
}
