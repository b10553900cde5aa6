/* Describing each kind of work, for a stream or for a graph's node, and moving its bytes. */
#include "cuda/driver.h"

CUresult kernel_work(CUfunction function, const CUlaunchConfig *config, void **arguments, struct sim_work *work) {
    if (!function)
        return fail(CUDA_ERROR_INVALID_HANDLE, "The function is NULL");
    const uint64_t threads = (uint64_t)config->blockDimX * config->blockDimY * config->blockDimZ;
    if (!config->gridDimX || !config->gridDimY || !config->gridDimZ || !threads || threads > 1024)
        return fail(CUDA_ERROR_INVALID_VALUE, "The grid or the block has a size that the device does not allow");
    /* An initialiser would clear it with `rep stos`, which costs a fifth of a launch. */
    explicit_bzero(work, sizeof *work);
    work->kind = SIM_KERNEL;
    work->function = function;
    work->name = function->name;
    memcpy(work->grid, (unsigned[]){config->gridDimX, config->gridDimY, config->gridDimZ}, sizeof work->grid);
    memcpy(work->block, (unsigned[]){config->blockDimX, config->blockDimY, config->blockDimZ}, sizeof work->block);
    work->shared_bytes = config->sharedMemBytes;
    work->arguments = arguments;
    return CUDA_SUCCESS;
}

/* A microsecond, plus the bytes at 16 GB/s. */
static uint64_t transfer_duration(size_t bytes) {
    return 1000 + bytes / 16;
}

struct sim_work copy_work(void *target, const void *source, size_t bytes) {
    return (struct sim_work){
        .kind = SIM_COPY,
        .target = target,
        .source = source,
        .bytes = bytes,
        .source_device = memory_device_of(source),
        .target_device = memory_device_of(target),
        .duration = transfer_duration(bytes),
    };
}

CUresult memset_work(CUdeviceptr target, unsigned value, unsigned element_size, size_t count, struct sim_work *work) {
    REQUIRE((element_size == 1 || element_size == 2 || element_size == 4) && target % element_size == 0);
    *work = (struct sim_work){
        .kind = SIM_MEMSET,
        .target = as_pointer(target),
        .value = value,
        .element_size = element_size,
        .bytes = count * element_size,
        .duration = transfer_duration(count * element_size),
    };
    return CUDA_SUCCESS;
}

/* It lasts a nanosecond, so that each function of a stream is due at a time of its own. */
CUresult host_work(CUhostFn function, void *data, struct sim_work *work) {
    REQUIRE(function);
    *work = (struct sim_work){.kind = SIM_HOST, .host_function = function, .target = data, .duration = 1};
    return CUDA_SUCCESS;
}

static bool is_allocated(const char *address, size_t bytes) {
    const struct allocation *allocation = memory_find(address);
    return allocation && bytes <= (size_t)(allocation->address + allocation->size - address);
}

bool work_has_driver_memory(const struct sim_work *work) {
    return is_allocated(work->target, work->bytes) &&
           (work->kind != SIM_COPY || is_allocated(work->source, work->bytes));
}

CUresult work_move_bytes(const struct sim_work *work) {
    return work->kind == SIM_COPY ? memory_copy(work->target, work->source, work->bytes)
                                  : memory_fill(work->target, work->value, work->element_size, work->bytes);
}
