/* Asking whether the device has reached a moment, and waiting until it has. */
#include "cuda/driver.h"

void driver_pause(uint64_t nanoseconds) {
    pthread_mutex_unlock(&driver_lock);
    sim_sleep(nanoseconds);
    pthread_mutex_lock(&driver_lock);
}

static bool waits_for_host(CUcontext context, struct moment end) {
    return !peers_arrived() || (end.host_function && !host_functions_are_done(context, end.host_function));
}

CUresult work_query(CUcontext context, struct moment end) {
    return sim_now() < end.wall || waits_for_host(context, end) ? CUDA_ERROR_NOT_READY : context_observe_fault(context);
}

CUresult work_wait(CUcontext context, struct moment end) {
    const uint64_t now = sim_now(), wall = context_real_end(context, end.wall);
    if (now < wall)
        driver_pause(wall - now);
    while (waits_for_host(context, end))
        driver_pause(POLL_PERIOD);
    return context_observe_fault(context);
}

CUresult context_hold_until_idle(CUcontext context) {
    context->holders++;
    const CUresult status = work_wait(context, context->tail);
    context->holders--;
    return status;
}

void context_wait_while_held(CUcontext context) {
    while (context->holders)
        driver_pause(POLL_PERIOD);
}
