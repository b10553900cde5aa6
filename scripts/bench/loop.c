/*
 * Calls one cheap cuDNN function with varied shapes: loop CALLS THREADS [stalls].
 * Prints its peak memory in KiB, its own CPU time in ns, and the 99.99th percentile of a call's time in µs.
 */
#include <cudnn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    LONGEST_US = 100000
};

static long calls_each, times_calls, calls_by_us[LONGEST_US + 1];

static long now_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static long stall_us(void) {
    long us = LONGEST_US;
    for (long longer = 0; times_calls && us && (longer += calls_by_us[us]) <= calls_each / 10000;)
        us--;
    return us;
}

static void *set_shapes(void *seed) {
    cudnnTensorDescriptor_t tensor;
    uint64_t state = (uintptr_t)seed;
    int failures = cudnnCreateTensorDescriptor(&tensor);
    for (long i = 0; i < calls_each; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        int batch = 1 + (int)(state >> 58), channels = 1 + (int)(state >> 49 & 511),
            side = 1 + (int)(state >> 41 & 255);
        long start_ns = times_calls ? now_ns(CLOCK_MONOTONIC) : 0;
        failures |=
            cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_HALF, batch, channels / 2 + 1, side, side);
        if (times_calls) {
            long us = (now_ns(CLOCK_MONOTONIC) - start_ns) / 1000;
            calls_by_us[us < LONGEST_US ? us : LONGEST_US]++;
        }
    }
    return failures ? seed : NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[64];
    long thread_count = argc >= 3 ? strtol(argv[2], NULL, 10) : 0;
    if (thread_count < 1 || thread_count > 64)
        return 2;
    times_calls = argc > 3;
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
            printf("%ld %ld %ld\n", strtol(line + 6, NULL, 10), now_ns(CLOCK_PROCESS_CPUTIME_ID), stall_us());
    fclose(status);
    return failed;
}
