/* A seeded job for the simulator: `random_job SEED STEPS THREADS`. It prints what it did, a line for each total. */
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_profiler_api.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define OK(call) expect(0, (long)(call), #call)

enum {
    DEVICES = 2,
    SLOTS = 24,
    KERNELS = 8,
    SIZES = 6,
    MOST_THREADS = 8,
    PAGE = 2 << 20
};

enum kind {
    RUNTIME,
    DRIVER,
    STREAM_ORDERED,
    VIRTUAL,
    PINNED,
    KINDS
};

void __cudaRegisterFunction(void **, const char *, char *, const char *, int, void *, void *, void *, void *, int *);

/* Threads take turns, so that the simulator and the trace agree on the order of allocations and frees. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static long steps_left, steps, convolutions[SIZES], products[SIZES], bad_devices, bad_shapes, too_large, copies;
static char stubs[KERNELS], names[KERNELS][16];
static const float one = 1;

static struct slot {
    void *address;
    size_t bytes;
    enum kind kind;
} slots[DEVICES][SLOTS];

static struct library_state {
    cudaStream_t stream;
    cublasHandle_t blas;
    cudnnHandle_t dnn;
    cudnnTensorDescriptor_t x, y;
    cudnnFilterDescriptor_t w;
    cudnnConvolutionDescriptor_t convolution;
    CUfunction functions[KERNELS];
    float *memory;
    int size;
} states[DEVICES];

static void expect(long wanted, long got, const char *call) {
    if (got != wanted) {
        fprintf(stderr, "%s gave %ld\n", call, got);
        exit(1);
    }
}

static int below(int limit) {
    return (int)(random() % limit);
}

static void allocate(struct slot *slot, int device) {
    *slot = (struct slot){NULL, (size_t)PAGE * (1 + below(below(200) ? 40 : 2000)), below(KINDS)};
    CUmemAllocationProp where = {.type = 1, .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
    CUmemGenericAllocationHandle handle;
    if (slot->kind == RUNTIME) {
        OK(cudaMalloc(&slot->address, slot->bytes));
    } else if (slot->kind == DRIVER) {
        OK(cuMemAlloc((CUdeviceptr *)&slot->address, slot->bytes));
    } else if (slot->kind == STREAM_ORDERED) {
        OK(cudaMallocAsync(&slot->address, slot->bytes, states[device].stream));
    } else if (slot->kind == PINNED) {
        OK(cudaMallocHost(&slot->address, slot->bytes /= 512));
    } else {
        OK(cuMemAddressReserve((CUdeviceptr *)&slot->address, slot->bytes, 0, 0, 0));
        OK(cuMemCreate(&handle, slot->bytes, &where, 0));
        OK(cuMemMap((CUdeviceptr)slot->address, slot->bytes, 0, handle, 0));
        OK(cuMemRelease(handle));
    }
}

static void release(struct slot *slot, int device) {
    if (slot->kind == RUNTIME) {
        OK(cudaFree(slot->address));
    } else if (slot->kind == DRIVER) {
        OK(cuMemFree((CUdeviceptr)slot->address));
    } else if (slot->kind == STREAM_ORDERED) {
        OK(below(2) ? cudaFreeAsync(slot->address, states[device].stream) : cudaFree(slot->address));
    } else if (slot->kind == PINNED) {
        OK(cudaFreeHost(slot->address));
    } else {
        OK(cuMemUnmap((CUdeviceptr)slot->address, slot->bytes));
        OK(cuMemAddressFree((CUdeviceptr)slot->address, slot->bytes));
    }
    slot->address = NULL;
}

/* New sizes turn up all through the run, and each falls out of use again. */
static int current_size(void) {
    return (int)((steps - steps_left - 1) * (SIZES - 1) / steps) + below(2);
}

static void reshape(struct library_state *state) {
    if (!state->x || !below(3)) {
        if (state->x)
            OK(cudnnDestroyTensorDescriptor(state->x));
        OK(cudnnCreateTensorDescriptor(&state->x));
    }
    state->size = current_size();
    OK(cudnnSetTensor4dDescriptor(state->x, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1 + state->size, 4, 8, 8));
    OK(cudnnSetTensor4dDescriptor(state->y, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1 + state->size, 4, 8, 8));
}

static void start_device(struct library_state *state) {
    CUmodule module;
    OK(cudaMalloc((void **)&state->memory, 1 << 20));
    OK(cudaStreamCreate(&state->stream));
    OK(cublasCreate(&state->blas));
    OK(cudnnCreate(&state->dnn));
    OK(cudnnCreateTensorDescriptor(&state->y));
    OK(cudnnCreateFilterDescriptor(&state->w));
    OK(cudnnSetFilter4dDescriptor(state->w, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 4, 4, 3, 3));
    OK(cudnnCreateConvolutionDescriptor(&state->convolution));
    OK(cudnnSetConvolution2dDescriptor(state->convolution, 1, 1, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, 0));
    reshape(state);
    OK(cuModuleLoadData(&module, ""));
    for (int i = 0; i < KERNELS; i++)
        OK(cuModuleGetFunction(&state->functions[i], module, names[i]));
}

/* Each kind of failure has its own stretch of the run, so that some lie wholly in the dropped part. */
static void fail(struct library_state *state) {
    void *address;
    long fifth = 5 * steps_left / steps;
    if (fifth == 3 && ++too_large)
        expect(cudaErrorMemoryAllocation, cudaMalloc(&address, (1L << 40) + too_large), "cudaMalloc");
    else if (fifth == 2 && ++bad_devices)
        expect(cudaErrorInvalidDevice, cudaSetDevice(100 + (int)bad_devices), "cudaSetDevice");
    else if (fifth == 1 && ++bad_shapes)
        expect(CUDNN_STATUS_BAD_PARAM, cudnnSetTensor4dDescriptor(state->y, 0, 0, -(int)bad_shapes, 1, 1, 1), "shape");
    reshape(state);
}

static void step(void) {
    int device = below(DEVICES), choice = below(1000), kernel = below(KERNELS), size = current_size();
    struct library_state *state = &states[device];
    struct slot *slot = &slots[device][below(below(300) ? SLOTS / 3 : SLOTS)];
    float *memory = state->memory;
    OK(cudaSetDevice(device));
    if (choice < 250) {
        OK(cudaLaunchKernel(&stubs[kernel], (dim3){1 + below(4), 1, 1}, (dim3){32, 1, 1}, NULL, 0, state->stream));
    } else if (choice < 450) {
        OK(cuLaunchKernel(state->functions[kernel], 1, 1, 1, 64, 1, 1, 0, NULL, NULL, NULL));
    } else if (choice < 600) {
        OK(cublasSgemm(state->blas, 0, 0, 1 + size, 8, 8, &one, memory, 8, memory, 8, &one, memory, 8));
        products[size]++;
    } else if (choice < 750) {
        OK(cudnnConvolutionForward(state->dnn, &one, state->x, memory, state->w, memory, state->convolution, 0, NULL, 0,
                                   &one, state->y, memory));
        convolutions[state->size]++;
    } else if (choice < 850) {
        reshape(state);
    } else if (choice < 950) {
        (slot->address ? release : allocate)(slot, device);
    } else if (choice < 990) {
        OK(cudaMemcpy(&size, memory, sizeof size, cudaMemcpyDeviceToHost));
        copies++;
    } else if (choice < 998) {
        fail(state);
    } else {
        OK(choice % 2 ? cudaProfilerStart() : cudaProfilerStop());
    }
}

static void *work(void *unused) {
    for (int going = 1; going;) {
        pthread_mutex_lock(&turn);
        for (int burst = below(30); burst && steps_left; burst--) {
            steps_left--;
            step();
        }
        going = steps_left != 0;
        pthread_mutex_unlock(&turn);
        sched_yield();
    }
    return unused;
}

int main(int argc, char **argv) {
    pthread_t threads[MOST_THREADS];
    srandom(atoi(argv[1]));
    steps = atol(argv[2]);
    steps_left = steps - 1;
    for (int i = 0; i < KERNELS; i++) {
        sprintf(names[i], "kernel%d", i);
        __cudaRegisterFunction(NULL, &stubs[i], names[i], names[i], -1, NULL, NULL, NULL, NULL, NULL);
    }
    for (int device = 0; device < DEVICES; device++) {
        OK(cudaSetDevice(device));
        start_device(&states[device]);
    }
    for (int i = 0; i < atoi(argv[3]); i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < atoi(argv[3]); i++)
        pthread_join(threads[i], NULL);
    for (int device = 0; device < DEVICES; device++) {
        OK(cudaSetDevice(device));
        OK(cudaDeviceSynchronize());
        printf("live %d %d\n", device, 1 << 20);
        for (struct slot *slot = slots[device]; slot < slots[device] + SLOTS; slot++)
            if (slot->address)
                printf("live %d %zu\n", slot->kind == PINNED ? -1 : device, slot->bytes);
    }
    for (int size = 0; size < SIZES; size++)
        printf("conv_fwd %d %ld\nmatmul %d %ld\n", 1 + size, convolutions[size], 1 + size, products[size]);
    printf("copies 0 %ld\n", copies);
    printf("cudaMalloc 0 %ld\ncudaSetDevice 0 %ld\ncudnnSetTensor4dDescriptor 0 %ld\n", too_large, bad_devices,
           bad_shapes);
}
