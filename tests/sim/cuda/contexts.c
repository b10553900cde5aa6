/* Contexts, and each thread's stack of them. */
#include "cuda/driver.h"

static _Thread_local CUcontext outer_contexts[16];
static _Thread_local size_t outer_count;

static void start(CUcontext context, CUdevice device) {
    static uint32_t last_id;
    *context = (struct CUctx_st){.shared = {++last_id, device}};
    context->legacy_stream = (struct CUstream_st){.owner = {context, last_id, false}, .id = stream_new_id()};
}

static void destroy(CUcontext context) {
    memory_free_context(context);
    free(context->legacy_stream.queue);
    context->legacy_stream.queue = NULL;
    context->shared.id = 0;
}

static CUresult check_alive(CUcontext context) {
    if (!context)
        return fail(CUDA_ERROR_INVALID_CONTEXT, "No CUDA context is current to the calling thread");
    return context->shared.id ? CUDA_SUCCESS : fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, NULL);
}

CUresult context_check(void) {
    TRY(check_alive(sim_thread.context));
    return fail(sim_thread.context->fault, NULL);
}

CUresult context_observe_fault(CUcontext context) {
    context->fault = context->pending_fault;
    return fail(context->fault, NULL);
}

struct owned owned_by_current_context(void) {
    return (struct owned){sim_thread.context, sim_thread.context->shared.id, false};
}

CUresult owned_check(const struct owned *owned) {
    if (!owned)
        return fail(CUDA_ERROR_INVALID_HANDLE, NULL);
    if (owned->destroyed || owned->context_id != owned->context->shared.id) {
        sim_violation("dead-handle");
        return fail(owned->destroyed ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_CONTEXT_IS_DESTROYED, NULL);
    }
    return fail(owned->context->fault, NULL);
}

static CUresult push(CUcontext context) {
    if (outer_count == COUNT_OF(outer_contexts))
        return fail(CUDA_ERROR_OUT_OF_MEMORY, NULL);
    outer_contexts[outer_count++] = sim_thread.context;
    sim_thread.context = context;
    return CUDA_SUCCESS;
}

static void pop(void) {
    sim_thread.context = outer_count ? outer_contexts[--outer_count] : NULL;
}

static CUresult create(CUcontext *context, CUdevice device) {
    TRY(device_check(device));
    *context = sim_allocate(sizeof **context);
    start(*context, device);
    return push(*context);
}

CUresult cuCtxCreate(CUcontext *context, unsigned flags, CUdevice device) {
    DRIVER_CALL();
    return create(context, device);
}

CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *affinities, int count, unsigned flags,
                        CUdevice device) {
    DRIVER_CALL();
    return create(context, device);
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *parameters, unsigned flags, CUdevice device) {
    DRIVER_CALL();
    return create(context, device);
}

CUresult cuCtxDestroy(CUcontext context) {
    DRIVER_CALL();
    TRY(check_alive(context));
    destroy(context);
    if (sim_thread.context == context)
        pop();
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    DRIVER_CALL();
    TRY(device_check(device));
    *context = &devices[device].primary;
    if (!(*context)->shared.id)
        start(*context, device);
    devices[device].primary_retains++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    DRIVER_CALL();
    TRY(device_check(device));
    if (!devices[device].primary_retains)
        return fail(CUDA_ERROR_INVALID_CONTEXT, NULL);
    if (--devices[device].primary_retains == 0)
        destroy(&devices[device].primary);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    DRIVER_CALL();
    TRY(device_check(device));
    destroy(&devices[device].primary);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    DRIVER_CALL();
    TRY(device_check(device));
    *flags = 0;
    *active = devices[device].primary.shared.id != 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    API_CALL();
    TRY(driver_check());
    *context = sim_thread.context;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    DRIVER_CALL();
    if (context)
        sim_thread.context = context;
    else
        pop();
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    DRIVER_CALL();
    if (context && !context->shared.id)
        sim_violation("dead-handle");
    TRY(check_alive(context));
    return push(context);
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    DRIVER_CALL();
    if (!sim_thread.context)
        return fail(CUDA_ERROR_INVALID_CONTEXT, NULL);
    SET_OPTIONAL(context, sim_thread.context);
    pop();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    DRIVER_CALL();
    TRY(check_alive(sim_thread.context));
    *device = sim_thread.context->shared.device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    DRIVER_CALL();
    context = context ? context : sim_thread.context;
    TRY(check_alive(context));
    *id = context->shared.id;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    CONTEXT_CALL();
    SET_OPTIONAL(least, 0);
    SET_OPTIONAL(greatest, -5);
    return CUDA_SUCCESS;
}

static CUresult synchronize(CUcontext context) {
    TRY(check_alive(context));
    TRY(capture_check_context_wait(context));
    return work_wait(context, context->tail);
}

CUresult cuCtxSynchronize(void) {
    DRIVER_CALL();
    return synchronize(sim_thread.context);
}

/* CUDA 13's forms take the context as an argument. */
CUresult cuCtxSynchronize_v2(CUcontext context) {
    DRIVER_CALL();
    return synchronize(context ? context : sim_thread.context);
}

CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext context) {
    DRIVER_CALL();
    context = context ? context : sim_thread.context;
    TRY(check_alive(context));
    *device = context->shared.device;
    return CUDA_SUCCESS;
}
