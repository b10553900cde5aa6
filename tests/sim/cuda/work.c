/* Placing work on the device's clock, waiting for it, and the faults of GPUSIM_FAULT. */
#include "cuda/driver.h"

#include <sys/stat.h>
#include <unistd.h>

static bool peers_arrived(void) {
    bool (*const ask)(void) = sim_hooks.peers_arrived;
    return !ask || ask();
}

/* A fault ends all work, so nothing waits for what was queued behind it. */
static uint64_t real_end(CUcontext context, uint64_t end) {
    LOCKED(&driver_lock);
    return context->pending_fault ? MIN(end, context->fault_time) : end;
}

CUresult work_query(CUcontext context, uint64_t end) {
    return sim_now() < end || !peers_arrived() ? CUDA_ERROR_NOT_READY : context_observe_fault(context);
}

CUresult work_wait(CUcontext context, uint64_t end) {
    const uint64_t now = sim_now();
    end = real_end(context, end);
    if (now < end)
        sim_sleep(end - now);
    while (!peers_arrived())
        sim_sleep(200000);
    LOCKED(&driver_lock);
    return context_observe_fault(context);
}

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
    const uint64_t spread = kernel->duration * kernel->spread_percent / 100;
    return spread ? kernel->duration - spread + (uint64_t)rand_r(&kernel->seed) % (2 * spread + 1) : kernel->duration;
}

static void run(CUstream stream, struct sim_work *work) {
    if (work->kind == SIM_KERNEL)
        work->duration = draw_duration(work->function);
    CUcontext context = stream->owner.context;
    const uint64_t now = sim_now(), ready = stream_ready_time(stream);
    work->start = MAX(now, ready);
    work->context = context->shared;
    work->stream_id = stream->id;
    stream_advance(stream, work->start + work->duration);
    stream->tail.busy += work->duration;
    if (work->kind != SIM_KERNEL)
        return;
    work->function->totals[context->shared.device].launches++;
    work->function->totals[context->shared.device].duration += work->duration;
    if (work->function->may_fault)
        count_towards_fault(context, work);
}

static CUresult move_bytes(const struct sim_work *work) {
    if (work->kind == SIM_COPY)
        return memory_copy(work->target, work->source, work->bytes);
    return work->kind == SIM_MEMSET ? memory_fill(work->target, work->value, work->bytes) : CUDA_SUCCESS;
}

/* Work that is captured instead of run keeps a start of 0. */
static CUresult enqueue(CUstream stream, struct sim_work *work, size_t count) {
    LOCKED(&driver_lock);
    TRY(stream_use(&stream));
    CUcontext context = stream->owner.context;
    if (context->pending_fault && context->work_until_fault-- == 0)
        return context_observe_fault(context);
    const struct capture *capture = capture_of(stream);
    for (size_t i = 0; i < count; i++) {
        if (capture) {
            graph_append(capture->graph, &work[i]);
            continue;
        }
        TRY(move_bytes(&work[i]));
        run(stream, &work[i]);
        work[i].fault_time = context->pending_fault ? context->fault_time : 0;
    }
    return CUDA_SUCCESS;
}

CUresult work_submit(CUstream stream, struct sim_work *work, size_t count) {
    TRY(driver_check());
    const struct sim_profiler *profiler = sim_hooks.profiler;
    if (!profiler)
        return enqueue(stream, work, count);
    struct sim_submission submission = {.function = sim_thread.function,
                                        .kernel = count && !work->graph_id ? work->name : NULL};
    profiler->enter(&submission);
    submission.status = enqueue(stream, work, count);
    for (size_t i = 0; i < count; i++) {
        work[i].correlation_id = submission.correlation_id;
        if (work[i].start)
            profiler->work(&work[i]);
    }
    profiler->leave(&submission);
    return submission.status;
}
