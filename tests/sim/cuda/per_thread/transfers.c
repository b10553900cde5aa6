/* Copies, memsets and stream-ordered allocation. */
#include "cuda/driver.h"

/* A microsecond, plus the bytes at 16 GB/s. */
static uint64_t transfer_duration(size_t bytes) {
    return 1000 + bytes / 16;
}

static CUresult copy(void *target, const void *source, size_t bytes, CUstream stream) {
    struct sim_work work = {
        .kind = SIM_COPY, .target = target, .source = source, .bytes = bytes, .duration = transfer_duration(bytes)};
    {
        LOCKED(&driver_lock);
        work.source_device = memory_device_of(source);
        work.target_device = memory_device_of(target);
    }
    return work_submit(explicit_stream(stream), &work, 1);
}

static CUresult copy_and_wait(void *target, const void *source, size_t bytes) {
    TRY(copy(target, source, bytes, NULL));
    return stream_synchronize(explicit_stream(NULL));
}

static CUresult fill(CUdeviceptr target, int value, size_t bytes, CUstream stream) {
    struct sim_work work = {.kind = SIM_MEMSET,
                            .target = as_pointer(target),
                            .value = value,
                            .bytes = bytes,
                            .duration = transfer_duration(bytes)};
    return work_submit(explicit_stream(stream), &work, 1);
}

#define COPIES(name, asynchronous_name, Target, Source)                                       \
    CUresult name(Target target, Source source, size_t bytes) {                               \
        SIM_CALL();                                                                           \
        return copy_and_wait((void *)target, (const void *)source, bytes);                    \
    }                                                                                         \
    CUresult asynchronous_name(Target target, Source source, size_t bytes, CUstream stream) { \
        SIM_CALL();                                                                           \
        return copy((void *)target, (const void *)source, bytes, stream);                     \
    }

COPIES(cuMemcpy, cuMemcpyAsync, CUdeviceptr, CUdeviceptr)
COPIES(cuMemcpyHtoD, cuMemcpyHtoDAsync, CUdeviceptr, const void *)
COPIES(cuMemcpyDtoH, cuMemcpyDtoHAsync, void *, CUdeviceptr)
COPIES(cuMemcpyDtoD, cuMemcpyDtoDAsync, CUdeviceptr, CUdeviceptr)

CUresult cuMemsetD8(CUdeviceptr target, unsigned char value, size_t bytes) {
    SIM_CALL();
    return fill(target, value, bytes, NULL);
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t bytes, CUstream stream) {
    SIM_CALL();
    return fill(target, value, bytes, stream);
}

static CUresult allocate(CUdeviceptr *address, size_t size, CUstream stream) {
    stream = explicit_stream(stream);
    TRY(stream_use(&stream));
    return memory_allocate(MEMORY_DEVICE, size, (void **)address);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
    CONTEXT_CALL();
    return allocate(address, size, stream);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream) {
    CONTEXT_CALL();
    return allocate(address, size, stream);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    CONTEXT_CALL();
    stream = explicit_stream(stream);
    TRY(stream_use(&stream));
    return memory_free(as_pointer(address), MEMORY_DEVICE);
}
