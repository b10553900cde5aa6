/* Placing work on the device's clock, and the faults of GPUSIM_FAULT. */
#include "cuda/graph.h"

#include <sys/stat.h>
#include <unistd.h>

/* The kernel's driver tells NVML, which shares no memory with this library. A file stands in for that. */
static void raise_xid(CUcontext context) {
    char path[4096];
    const char *folder = getenv("GPUSIM_REPORT_DIR");
    const long long xid = sim_setting("GPUSIM_XID", 0);
    snprintf(path, sizeof path, "%s/%d.xid", folder ? folder : ".", getpid());
    if (xid && folder)
        mkdir(folder, 0777);
    FILE *file = xid ? fopen(path, "w") : NULL;
    if (file) {
        fprintf(file, "%d %lld\n", devices[context->shared.device].pci_bus, xid);
        fclose(file);
    }
}

/* GPUSIM_FAULT is GLOB[:NTH[:STATUS[:DELAY]]], and the glob has matched. */
static void count_towards_fault(CUcontext context, const struct sim_work *work) {
    static uint64_t matches;
    const char *setting = getenv("GPUSIM_FAULT");
    struct sim_item item;
    if (!sim_next_item(&setting, &item) || ++matches != (*item.fields[1] ? sim_quantity(item.fields[1]) : 1))
        return;
    context->pending_fault = *item.fields[2] ? (CUresult)sim_quantity(item.fields[2]) : CUDA_ERROR_ILLEGAL_ADDRESS;
    context->work_until_fault = *item.fields[3] ? sim_quantity(item.fields[3]) : UINT64_MAX;
    context->fault_time = work->start;
    raise_xid(context);
}

static uint64_t draw_duration(CUfunction kernel) {
    if (kernel->changes_at && !--kernel->changes_at)
        kernel->duration = kernel->later_duration;
    const uint64_t spread = kernel->duration * kernel->spread_percent / 100;
    return spread ? kernel->duration - spread + (uint64_t)rand_r(&kernel->seed) % (2 * spread + 1) : kernel->duration;
}

static bool is_behind_host_function(CUstream stream) {
    const uint64_t due = stream_ready_moment(stream).host_function;
    return due && !host_functions_are_done(stream->owner.context, due);
}

/* `arrival` is when the device learns of the work. */
static CUresult run(CUstream stream, struct sim_work *work, uint64_t arrival) {
    const bool is_deferred = work->kind == SIM_HOST || (work_moves_bytes(work) && is_behind_host_function(stream) &&
                                                        work_has_driver_memory(work));
    if (work_moves_bytes(work) && !is_deferred)
        TRY(work_move_bytes(work));
    if (work->kind == SIM_KERNEL)
        work->duration = draw_duration(work->function);
    CUcontext context = stream->owner.context;
    struct moment end = stream_ready_moment(stream);
    work->start = MAX(arrival, end.wall + hardware.costs.gap);
    work->context = context->shared;
    work->stream_id = stream->id;
    end.wall = work->start + work->duration;
    if (is_deferred) {
        end.host_function = work->start;
        host_function_schedule(context, work);
    }
    stream_advance(stream, end);
    if (work->kind != SIM_KERNEL)
        return CUDA_SUCCESS;
    work->function->totals[context->shared.device].launches++;
    work->function->totals[context->shared.device].duration += work->duration;
    if (work->function->may_fault)
        count_towards_fault(context, work);
    return CUDA_SUCCESS;
}

/* A full queue blocks. So does a host function before a copy of pageable memory, which is read within the call. */
static uint64_t time_until_submission(CUstream stream, const struct sim_work *work, size_t count, uint64_t now) {
    for (size_t i = 0; i < count; i++)
        if (work_moves_bytes(&work[i]) && is_behind_host_function(stream) && !work_has_driver_memory(&work[i]))
            return POLL_PERIOD;
    return queue_time_until_room(stream, now);
}

/* Work that is captured instead of run keeps a start of 0. */
static CUresult enqueue(CUstream stream, struct sim_work *work, size_t count) {
    if (hardware.costs.launch)
        sim_spin(hardware.costs.launch);
    LOCKED(&driver_lock);
    TRY(stream_use(&stream));
    CUcontext context = stream->owner.context;
    if (context->pending_fault && context->work_until_fault-- == 0)
        return context_observe_fault(context);
    if (capture_of(stream)) {
        for (size_t i = 0; i < count; i++)
            capture_add(stream, &work[i]);
        return CUDA_SUCCESS;
    }
    queue_prepare(stream);
    uint64_t now = sim_now();
    for (uint64_t wait; (wait = time_until_submission(stream, work, count, now)); now = sim_now()) {
        driver_pause(wait);
        TRY(owned_check(&stream->owner));
    }
    for (size_t i = 0; i < count; i++) {
        TRY(run(stream, &work[i], now + hardware.delivery));
        work[i].fault_time = context->pending_fault ? context->fault_time : 0;
    }
    queue_add(stream);
    return CUDA_SUCCESS;
}

CUresult work_submit(CUstream stream, struct sim_work *work, size_t count, const void *parameters) {
    TRY(driver_check());
    const struct sim_profiler *profiler = sim_hooks.profiler;
    if (!profiler)
        return enqueue(stream, work, count);
    struct sim_submission submission = {.function = sim_thread.function,
                                        .kernel = count && !work->graph_id ? work->name : NULL,
                                        .parameters = parameters};
    profiler->enter(&submission);
    submission.status = enqueue(stream, work, count);
    if (count && !work->start)
        graph_news_tell(NULL);
    for (size_t i = 0; i < count; i++) {
        work[i].correlation_id = submission.correlation_id;
        if (work[i].start && work[i].kind != SIM_HOST)
            profiler->work(&work[i]);
    }
    profiler->leave(&submission);
    return submission.status;
}
