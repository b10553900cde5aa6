/* Calls one cheap cuDNN function with varied shapes: loop CALLS THREADS. Prints its peak memory in KiB. */
#include <cudnn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long calls_each;

static void *set_shapes(void *seed) {
    cudnnTensorDescriptor_t tensor;
    uint64_t state = (uintptr_t)seed;
    int failures = cudnnCreateTensorDescriptor(&tensor);
    for (long i = 0; i < calls_each; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        int batch = 1 + (int)(state >> 58), channels = 1 + (int)(state >> 49 & 511),
            side = 1 + (int)(state >> 41 & 255);
        failures |=
            cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_HALF, batch, channels / 2 + 1, side, side);
    }
    return failures ? seed : NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[64];
    long thread_count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (thread_count < 1 || thread_count > 64)
        return 2;
    calls_each = strtol(argv[1], NULL, 10) / thread_count;
    /* cuDNN loads its parts at the first call. */
    cudnnTensorDescriptor_t first;
    int failed = cudnnCreateTensorDescriptor(&first);
    for (long i = 1; i < thread_count; i++)
        pthread_create(&threads[i], NULL, set_shapes, (void *)(i + 1));
    failed |= set_shapes((void *)1) != NULL;
    for (long i = 1; i < thread_count; i++) {
        void *result;
        pthread_join(threads[i], &result);
        failed |= result != NULL;
    }
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    if (!status)
        return 1;
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0)
            printf("%ld\n", strtol(line + 6, NULL, 10));
    fclose(status);
    return failed;
}
