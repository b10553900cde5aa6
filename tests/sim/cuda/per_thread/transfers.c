/* Copies, memsets and stream-ordered allocation. */
#include "cuda/driver.h"

#include <cupti.h>

static CUresult copy(void *target, const void *source, size_t bytes, CUstream stream) {
    struct sim_work work;
    {
        LOCKED(&driver_lock);
        work = copy_work(target, source, bytes);
    }
    /* The parameters of every copy are laid out alike. */
    const cuMemcpyAsync_params parameters = {(uintptr_t)target, (uintptr_t)source, bytes, stream};
    return work_submit(explicit_stream(stream), &work, 1, &parameters);
}

static CUresult copy_and_wait(void *target, const void *source, size_t bytes) {
    TRY(copy(target, source, bytes, NULL));
    return stream_synchronize(explicit_stream(NULL));
}

static CUresult fill(CUdeviceptr target, unsigned value, unsigned element_size, size_t count, CUstream stream) {
    struct sim_work work;
    TRY(memset_work(target, value, element_size, count, &work));
    return work_submit(explicit_stream(stream), &work, 1, &(cuMemsetD32Async_params){target, value, count, stream});
}

#define COPIES(name, asynchronous_name, Target, Source)                                       \
    CUresult name(Target target, Source source, size_t bytes) {                               \
        API_CALL();                                                                           \
        return copy_and_wait((void *)target, (const void *)source, bytes);                    \
    }                                                                                         \
    CUresult asynchronous_name(Target target, Source source, size_t bytes, CUstream stream) { \
        API_CALL();                                                                           \
        return copy((void *)target, (const void *)source, bytes, stream);                     \
    }

COPIES(cuMemcpy, cuMemcpyAsync, CUdeviceptr, CUdeviceptr)
COPIES(cuMemcpyHtoD, cuMemcpyHtoDAsync, CUdeviceptr, const void *)
COPIES(cuMemcpyDtoH, cuMemcpyDtoHAsync, void *, CUdeviceptr)
COPIES(cuMemcpyDtoD, cuMemcpyDtoDAsync, CUdeviceptr, CUdeviceptr)

#define MEMSETS(name, asynchronous_name, Element)                                                  \
    CUresult name(CUdeviceptr target, Element value, size_t count) {                               \
        API_CALL();                                                                                \
        return fill(target, value, sizeof value, count, NULL);                                     \
    }                                                                                              \
    CUresult asynchronous_name(CUdeviceptr target, Element value, size_t count, CUstream stream) { \
        API_CALL();                                                                                \
        return fill(target, value, sizeof value, count, stream);                                   \
    }

MEMSETS(cuMemsetD8, cuMemsetD8Async, unsigned char)
MEMSETS(cuMemsetD16, cuMemsetD16Async, unsigned short)
MEMSETS(cuMemsetD32, cuMemsetD32Async, unsigned)

static CUresult allocate(CUdeviceptr *address, size_t size, CUstream stream) {
    stream = explicit_stream(stream);
    TRY(stream_use(&stream));
    TRY(memory_allocate(MEMORY_DEVICE, size, (void **)address));
    memory_find(as_pointer(*address))->is_stream_ordered = true;
    return CUDA_SUCCESS;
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
