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

static CUresult prepare_query(CUevent event) {
    if (!event)
        return fail(CUDA_ERROR_INVALID_HANDLE, NULL);
    context_wait_while_held(event->owner.context);
    return check_readable(event);
}

CUresult cuEventQuery(CUevent event) {
    DRIVER_CALL();
    TRY(prepare_query(event));
    return event->recorded ? work_query(event->owner.context, event->moment) : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    DRIVER_CALL();
    TRY(prepare_query(event));
    return event->recorded ? work_wait(event->owner.context, event->moment) : CUDA_SUCCESS;
}

static CUresult elapsed_time(float *milliseconds, CUevent start, CUevent end) {
    TRY(prepare_query(start));
    TRY(prepare_query(end));
    if (!start->recorded || !end->recorded || ((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING)) {
        sim_violation("event-not-timed");
        return fail(CUDA_ERROR_INVALID_HANDLE, "An event has not been recorded, or was created without timing");
    }
    const CUresult status = work_query(end->owner.context, later_of(start->moment, end->moment));
    if (status == CUDA_ERROR_NOT_READY)
        sim_violation("elapsed-time-not-ready");
    TRY(status);
    *milliseconds = (float)((double)(int64_t)(end->moment.wall - start->moment.wall) / 1e6);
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
