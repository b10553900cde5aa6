/* The driver's own functions, for the shim's queries. One that the driver lacks is NULL. */
#pragma once

#include "shim/record/observer.h"

enum {
    DRIVER_NOT_READY = 600,
    DRIVER_CAPTURE_IMPLICIT = 906,
    DRIVER_LACKS_FUNCTION = -1,
    CAPTURE_MODE_RELAXED = 2
};

/* clang-format off */
#define FOR_EACH_DRIVER_FUNCTION(X) \
    X(cuDriverGetVersion, int *version) \
    X(cuDeviceGetCount, int *count) \
    X(cuDeviceGet, int *device, int index) \
    X(cuDeviceGetName, char *name, int size, int device) \
    X(cuDeviceGetPCIBusId, char *id, int size, int device) \
    X(cuDeviceGetUuid, void *uuid, int device) \
    X(cuDeviceGetUuid_v2, void *uuid, int device) \
    X(cuDeviceGetAttribute, int *value, int attribute, int device) \
    X(cuDeviceTotalMem_v2, size_t *bytes, int device) \
    X(cuCtxGetCurrent, void **context) \
    X(cuCtxGetDevice, int *device) \
    X(cuCtxPushCurrent_v2, void *context) \
    X(cuCtxPopCurrent_v2, void **context) \
    X(cuPointerGetAttribute, void *value, int attribute, uint64_t address) \
    X(cuPointerGetAttributes, unsigned count, int *attributes, void **values, uint64_t address) \
    X(cuMemGetInfo_v2, size_t *free, size_t *total) \
    X(cuThreadExchangeStreamCaptureMode, int *mode) \
    X(cuStreamIsCapturing, void *stream, int *status) \
    X(cuStreamGetCaptureInfo_v2, void *stream, int *status, uint64_t *id, void **graph, void *last, size_t *count) \
    X(cuStreamGetCtx, void *stream, void **context) \
    X(cuStreamSynchronize, void *stream) \
    X(cuEventCreate, void **event, unsigned flags) \
    X(cuEventDestroy_v2, void *event) \
    X(cuEventRecord, void *event, void *stream) \
    X(cuEventQuery, void *event) \
    X(cuEventElapsedTime, float *milliseconds, void *start, void *end) \
    X(cuLogsCurrent, unsigned *position, unsigned flags) \
    X(cuLogsDumpToMemory, unsigned *position, char *buffer, size_t *size, unsigned flags) \
    X(cuFuncGetAttribute, int *value, int attribute, void *function) \
    X(cuKernelGetAttribute, int *value, int attribute, void *kernel, int device) \
    X(cuFuncGetParamCount, void *function, size_t *count) \
    X(cuKernelGetParamCount, void *kernel, size_t *count) \
    X(cuFuncGetParamInfo, void *function, size_t index, size_t *offset, size_t *size) \
    X(cuKernelGetParamInfo, void *kernel, size_t index, size_t *offset, size_t *size) \
    X(cuFuncGetName, const char **name, void *function) \
    X(cuKernelGetName, const char **name, void *kernel)

#define DRIVER_POINTER(name, ...) int (*name)(__VA_ARGS__);
extern struct driver { FOR_EACH_DRIVER_FUNCTION(DRIVER_POINTER) } driver;
/* clang-format on */

/* The driver logs each call that fails, where the program can read it. So ask only what is expected to succeed. */
#define DRIVER(name, ...) driver_answered(driver.name ? driver.name(__VA_ARGS__) : DRIVER_LACKS_FUNCTION)

/* Adds what the driver has logged since it was last skipped, or as many of the latest lines as fit. */
void driver_read_log(struct text *text);
void driver_skip_log(void);

/* What a query of the shim's has put in the log is never the reason for one of the program's failures. */
static inline int driver_answered(int status) {
    if (status > 0 && status != DRIVER_NOT_READY)
        driver_skip_log();
    return status;
}

/* Of the calling thread. NULL and -1 if it has no context. */
void *driver_current_context(void);
int driver_current_device(void);

/* -1 if the driver does not tell. */
int driver_device_of_context(void *context);

/* Of the driver that the program initialised, or else the first that is loaded. */
void driver_find_functions(void);
void driver_choose(const struct library *library);

/* The program has initialised it, and this is not a child forked after that. */
bool driver_is_usable(void);

/* Between these two, the thread's queries cannot invalidate a stream capture. */
int driver_relax_capture(void);
void driver_restore_capture(int mode);
