/* What nvcc's generated code calls to register kernels and to configure a launch. */
#include "cudart/runtime.h"

#include <search.h>

struct registration {
    const void *stub;
    const char *name;
    _Atomic CUkernel kernel; /* Loaded at the first launch. */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *registrations;

static _Thread_local struct {
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
} configurations[8];
static _Thread_local size_t configuration_count;

static int by_stub(const void *left, const void *right) {
    const struct registration *a = left, *b = right;
    return (a->stub > b->stub) - (a->stub < b->stub);
}

static void add_registration(const void *stub, const char *name, CUkernel kernel) {
    struct registration *registration = sim_allocate(sizeof *registration);
    *registration = (struct registration){stub, name, kernel};
    LOCKED(&lock);
    /* A library loaded later may reuse the address. */
    *(struct registration **)tsearch(registration, &registrations, by_stub) = registration;
}

void **__cudaRegisterFatBinary(void *image) {
    static void *handle;
    SIM_COUNT();
    return &handle;
}

void __cudaRegisterFunction(void **image, const char *stub, char *device_function, const char *name, int thread_limit,
                            uint3 *thread_id, uint3 *block_id, dim3 *block, dim3 *grid, int *warp_size) {
    SIM_COUNT();
    add_registration(stub, name, NULL);
}

static struct registration *find_registration(const void *stub) {
    LOCKED(&lock);
    struct registration **found = tfind(&(struct registration){.stub = stub}, &registrations, by_stub);
    return found ? *found : NULL;
}

int runtime_find_kernel(const void *stub, CUfunction *function) {
    struct registration *registration = find_registration(stub);
    if (!registration)
        return cudaErrorInvalidDeviceFunction;
    if (!registration->kernel) {
        CUlibrary library = NULL;
        CUkernel kernel = NULL;
        TRY(DRIVER(cuLibraryLoadData, &library, "", NULL, NULL, 0, NULL, NULL, 0));
        TRY(DRIVER(cuLibraryGetKernel, &kernel, library, registration->name));
        add_registration(kernel, registration->name, kernel); /* A launch may name either. */
        registration->kernel = kernel;
    }
    *function = (CUfunction)registration->kernel;
    return 0;
}

FORWARD(cudaGetKernel, (cudaKernel_t * kernel, const void *stub), runtime_find_kernel(stub, (CUfunction *)kernel))
FORWARD(__cudaGetKernel, (cudaKernel_t * kernel, const void *stub), runtime_find_kernel(stub, (CUfunction *)kernel))

static int find_function(const void *stub, CUfunction *function) {
    /* XLA passes a kernel that it loaded through the driver. */
    CUfunction kernel = (CUfunction)stub;
    if (find_registration(stub))
        TRY(runtime_find_kernel(stub, &kernel));
    return DRIVER(cuKernelGetFunction, function, (CUkernel)kernel);
}

FORWARD(cudaGetFuncBySymbol, (cudaFunction_t * function, const void *stub), find_function(stub, function))

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
    SIM_CALL();
    if (configuration_count == COUNT_OF(configurations))
        return cudaErrorInvalidConfiguration;
    configurations[configuration_count++] = (__typeof__(*configurations)){grid, block, shared_bytes, stream};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, cudaStream_t *stream) {
    RUNTIME_CALL();
    if (configuration_count == 0)
        return runtime_result(cudaErrorMissingConfiguration);
    configuration_count--;
    *grid = configurations[configuration_count].grid;
    *block = configurations[configuration_count].block;
    *shared_bytes = configurations[configuration_count].shared_bytes;
    *stream = configurations[configuration_count].stream;
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *stub) {
    CONTEXT_CALL();
    *attributes =
        (struct cudaFuncAttributes){.maxThreadsPerBlock = 1024, .numRegs = 32, .ptxVersion = 80, .binaryVersion = 80};
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *stub, int block_size,
                                                          size_t shared_bytes) {
    CONTEXT_CALL();
    *blocks = 2;
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *stub, int block_size,
                                                                   size_t shared_bytes, unsigned flags) {
    CONTEXT_CALL();
    *blocks = 2;
    return cudaSuccess;
}
