/* Initialisation, the driver's version, and the names of its statuses. */
#include "cuda/driver.h"

pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum {
    FRESH,
    READY,
    FORKED
} state;

int driver_version(void) {
    return (int)sim_setting("GPUSIM_DRIVER_VERSION", header_version);
}

/* The one failure that real drivers leave out of their log. */
CUresult driver_check(void) {
    return state == READY ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

static void report(FILE *file) {
    LOCKED(&driver_lock);
    memory_report(file);
    kernels_report(file);
}

static void lose_driver_in_child(void) {
    pthread_mutex_init(&driver_lock, NULL);
    state = FORKED;
    sim_thread.context = NULL;
}

static uint32_t stream_id(CUcontext context, CUstream stream) {
    LOCKED(&driver_lock);
    CUcontext current = sim_thread.context;
    sim_thread.context = context ? context : current;
    stream = explicit_stream(stream);
    const CUresult status = stream_resolve(&stream);
    sim_thread.context = current;
    return status ? 0 : stream->id;
}

static CUresult copy(void *target, const void *source, size_t bytes) {
    LOCKED(&driver_lock);
    return memory_copy(target, source, bytes);
}

CUresult cuInit(unsigned flags) {
    API_CALL();
    LOCKED(&driver_lock);
    if (state != FRESH)
        return driver_check();
    REQUIRE(!flags);
    TRY(fail((CUresult)sim_setting("GPUSIM_INIT_STATUS", 0), NULL));
    devices_discover();
    if (device_count == 0)
        return fail(CUDA_ERROR_NO_DEVICE, NULL);
    hardware_configure();
    sim_hooks.stream_id = stream_id;
    sim_hooks.copy = copy;
    sim_add_report_section(report);
    pthread_atfork(NULL, NULL, lose_driver_in_child);
    state = READY;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    API_CALL();
    REQUIRE(version);
    *version = driver_version();
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
    API_CALL();
    *name = status_name(error);
    return *name ? CUDA_SUCCESS : fail(CUDA_ERROR_INVALID_VALUE, NULL);
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    API_CALL();
    *text = status_name(error);
    return *text ? CUDA_SUCCESS : fail(CUDA_ERROR_INVALID_VALUE, NULL);
}

/* The tables are undocumented. NVIDIA's own libraries give up cleanly when refused. */
CUresult cuGetExportTable(const void **table, const CUuuid *id) {
    API_CALL();
    (void)id;
    *table = NULL;
    return fail(CUDA_ERROR_NOT_SUPPORTED, NULL);
}
