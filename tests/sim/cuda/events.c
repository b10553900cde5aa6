/* Events, apart from recording them. */
#include "cuda/driver.h"

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    CONTEXT_CALL();
    *event = sim_allocate(sizeof **event);
    **event = (struct CUevent_st){.owner = owned_by_current_context(), .flags = flags};
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    DRIVER_CALL();
    TRY(owned_check((struct owned *)event));
    event->owner.destroyed = true;
    return CUDA_SUCCESS;
}

static CUresult check_readable(CUevent event) {
    TRY(owned_check((struct owned *)event));
    if (event->capture)
        return capture_invalidate(event->capture, "captured-event-read", CUDA_ERROR_CAPTURED_EVENT);
    return capture_check_unsafe_call();
}

CUresult cuEventQuery(CUevent event) {
    DRIVER_CALL();
    TRY(check_readable(event));
    return event->recorded ? work_query(event->owner.context, event->moment.wall) : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    SIM_CALL();
    TRY(driver_check());
    uint64_t end;
    {
        LOCKED(&driver_lock);
        TRY(check_readable(event));
        if (!event->recorded)
            return CUDA_SUCCESS;
        end = event->moment.wall;
    }
    return work_wait(event->owner.context, end);
}

static CUresult elapsed_time(float *milliseconds, CUevent start, CUevent end) {
    TRY(check_readable(start));
    TRY(check_readable(end));
    if (!start->recorded || !end->recorded || ((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING)) {
        sim_violation("event-not-timed");
        return CUDA_ERROR_INVALID_HANDLE;
    }
    const CUresult status = work_query(end->owner.context, MAX(start->moment.wall, end->moment.wall));
    if (status == CUDA_ERROR_NOT_READY)
        sim_violation("elapsed-time-not-ready");
    TRY(status);
    *milliseconds = (float)((double)(int64_t)(end->moment.busy - start->moment.busy) / 1e6);
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    DRIVER_CALL();
    return elapsed_time(milliseconds, start, end);
}

CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end) {
    DRIVER_CALL();
    return elapsed_time(milliseconds, start, end);
}
