/* Allocating device and pinned memory. */
#include "cuda/driver.h"

static CUresult allocate(enum memory_kind kind, size_t size, void **address) {
    TRY(capture_check_unsafe_call());
    return memory_allocate(kind, size, address);
}

/* Work may still be using the memory, so a free waits for the device. One of stream-ordered memory does not. */
static CUresult release(const void *address, enum memory_kind kind) {
    TRY(capture_check_unsafe_call());
    const struct allocation *allocation = memory_find(address);
    if (allocation && allocation->address == address && !allocation->is_stream_ordered)
        TRY(context_hold_until_idle(allocation->context));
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

/* `allocation` is NULL for an address that the driver does not know. */
static CUresult describe(const struct allocation *allocation, CUdeviceptr address, CUpointer_attribute attribute,
                         void *value) {
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = !allocation                                 ? 0
                             : memory_device_of(as_pointer(address)) < 0 ? CU_MEMORYTYPE_HOST
                                                                         : CU_MEMORYTYPE_DEVICE;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = allocation ? allocation->context->shared.device : CU_DEVICE_INVALID;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = allocation ? address : 0;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = allocation ? allocation->context : NULL;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
        *(unsigned *)value = CU_MEM_HANDLE_TYPE_NONE;
        return CUDA_SUCCESS;
    default:
        return fail(CUDA_ERROR_NOT_SUPPORTED, "The simulator lacks this attribute");
    }
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    DRIVER_CALL();
    const struct allocation *allocation = memory_find(as_pointer(address));
    REQUIRE(allocation);
    return describe(allocation, address, attribute, value);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values, CUdeviceptr address) {
    DRIVER_CALL();
    for (unsigned i = 0; i < count; i++)
        TRY(describe(memory_find(as_pointer(address)), address, attributes[i], values[i]));
    return CUDA_SUCCESS;
}
