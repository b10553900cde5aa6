/* Address ranges, physical memory, and mappings between them. */
#include "cuda/driver.h"

enum {
    GRANULARITY = 2 << 20
};

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option) {
    DRIVER_CALL();
    *granularity = GRANULARITY;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
    CONTEXT_CALL();
    return memory_allocate(MEMORY_RESERVED, size, (void **)address);
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
    DRIVER_CALL();
    return memory_free(as_pointer(address), MEMORY_RESERVED);
}

/* Physical memory stays in use until its handle is released and every mapping of it is gone. */
struct physical {
    struct device *device;
    size_t size;
    unsigned references;
};

static struct mapping {
    CUdeviceptr address;
    struct physical *physical;
    struct mapping *next;
} *mappings;

static void drop(struct physical *physical) {
    if (--physical->references)
        return;
    physical->device->usage.live -= physical->size;
    free(physical);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *properties,
                     unsigned long long flags) {
    DRIVER_CALL();
    TRY(device_check(properties->location.id));
    REQUIRE(size && size % GRANULARITY == 0);
    TRY(memory_charge(&devices[properties->location.id], size));
    struct physical *physical = sim_allocate(sizeof *physical);
    *physical = (struct physical){&devices[properties->location.id], size, 1};
    *handle = (uintptr_t)physical;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    DRIVER_CALL();
    REQUIRE(handle);
    drop(as_pointer(handle));
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
    DRIVER_CALL();
    const struct allocation *range = memory_find(as_pointer(address));
    REQUIRE(handle && range && range->kind == MEMORY_RESERVED);
    struct mapping *mapping = sim_allocate(sizeof *mapping);
    *mapping = (struct mapping){address, as_pointer(handle), mappings};
    mapping->physical->references++;
    mappings = mapping;
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
    DRIVER_CALL();
    for (struct mapping **link = &mappings; *link;) {
        struct mapping *mapping = *link;
        if (mapping->address - address >= size) {
            link = &mapping->next;
            continue;
        }
        *link = mapping->next;
        drop(mapping->physical);
        free(mapping);
    }
    return CUDA_SUCCESS;
}
