#include "tools/model/analysis.h"

#include "tools/model/copies.h"

/* What follows the events of one process. */
struct trackers {
    struct tally tally;
    struct op_tracker ops;
    struct kernel_tracker kernels;
    struct memory memory;
    struct range_tracker ranges;
};

static void add_work(struct trackers *trackers, const struct call *call) {
    if (call->carried || call_is_inside(call, TRAITS_DEVICE_WORK)) {
        kernel_tracker_begin_call(&trackers->kernels, call, call->device);
        return;
    }
    struct devices *devices = trackers->memory.devices;
    struct arguments arguments;
    arguments_decode(&arguments, call);
    struct place place = work_place(trackers->memory.objects, &arguments);
    kernel_tracker_begin_call(&trackers->kernels, call, place.device);
    if (call->failed || call->captured)
        return;
    devices_add_work(devices, call, place);
    if (call_traits(call) & TRAIT_COPY)
        device_add_copy(devices_get(devices, place.device), copy_decode(&trackers->memory, &arguments), call);
}

static void add_activity(struct trackers *trackers, const struct trace_event *event) {
    const struct attribution *attribution = &trackers->kernels.latest;
    struct device *device = devices_get(trackers->memory.devices, event->activity.device);
    op_tracker_add_activity(&trackers->ops, &event->activity);
    kernel_tracker_add_activity(&trackers->kernels, &event->activity);
    device->is_used = true;
    busy_add(&device->busy, trackers->memory.objects->process, &event->activity,
             attribution->call_id ? attribution->call_start_ns : -1, event->time_ns);
}

static inline void track(struct trackers *trackers, const struct trace_event *event) {
    const struct call *call = event->call;
    if (event->kind == TRACE_BEGIN) {
        tally_add_call(&trackers->tally, call);
        if (call->parent || trackers->ops.rules[call->function->index].purpose == PURPOSE_EXECUTE)
            op_tracker_begin_call(&trackers->ops, call);
        if (call_traits(call) & TRAITS_DEVICE_WORK)
            add_work(trackers, call);
    } else if (event->kind == TRACE_END) {
        if (trackers->ops.rules[call->function->index].purpose > PURPOSE_EXECUTE)
            op_tracker_end_call(&trackers->ops, call);
        if (memory_is_affected(&trackers->memory, call))
            memory_end_call(&trackers->memory, call);
    } else if (event->kind == TRACE_ACTIVITY) {
        add_activity(trackers, event);
    } else {
        range_tracker_add_event(&trackers->ranges, event);
    }
}

static void add_counts(struct call_counts *sum, const struct call_counts *more) {
    sum->calls += more->calls;
    sum->errors += more->errors;
    sum->host_ns += more->host_ns;
    sum->wait_ns += more->wait_ns;
    sum->in_flight += more->in_flight;
}

static struct process_analysis *begin_process(struct analysis *analysis, struct trackers *trackers,
                                              struct model *model) {
    struct process *process = model->process;
    struct process_analysis *result = VECTOR_PUSH(analysis->processes);
    result->process = process;
    result->crash_signal = (int)note_number(process->catalog.crash, "signal", 0);
    result->driver_version = note_number(catalog_last(&process->catalog, "driver"), "version", -1);
    devices_init(&result->devices, &process->catalog);
    libraries_add_process(&analysis->libraries, process);
    tally_init(&trackers->tally, &analysis->totals, process);
    op_tracker_init(&trackers->ops, &analysis->ops, &model->objects);
    kernel_tracker_init(&trackers->kernels, &analysis->kernels, &trackers->ops);
    timing_add_process(&analysis->timing, process);
    memory_init(&trackers->memory, &result->devices, &model->objects);
    range_tracker_init(&trackers->ranges, process, &model->dropped,
                       analysis->is_by_range ? &analysis->range_names : NULL);
    trackers->ops.ranges = &trackers->ranges;
    return result;
}

static void read_process(struct analysis *analysis, struct process *process, const struct observer *observers,
                         size_t count) {
    struct model *model = model_open(process);
    struct trackers trackers;
    struct process_analysis *result = begin_process(analysis, &trackers, model);
    struct pass pass = {
        analysis, process, model, &trackers.ops, &trackers.memory, result, &trackers.kernels.latest, &trackers.ranges};
    for (size_t i = 0; i < count; i++)
        if (observers[i].begin_process)
            observers[i].begin_process(observers[i].context, &pass);
    for (const struct trace_event *event; (event = model_next(model));) {
        track(&trackers, event);
        for (size_t i = 0; i < count; i++)
            if (observers[i].event)
                observers[i].event(observers[i].context, &pass, event);
        if (event->kind == TRACE_BEGIN && memory_is_affected(&trackers.memory, event->call))
            memory_begin_call(&trackers.memory, event->call);
    }
    memory_finish(&trackers.memory);
    range_tracker_finish(&trackers.ranges);
    kernel_tracker_finish(&trackers.kernels);
    for (size_t i = 0; i < result->devices.all.count; i++)
        busy_finish(&result->devices.all.items[i]->busy);
    result->counts = trackers.tally.counts;
    add_counts(&analysis->counts, &result->counts);
    ranks_add_process(&analysis->ranks, process, &result->counts, &result->devices, &analysis->totals, &analysis->ops);
    analysis->dropped_calls += trace_file_retention(&process->file)->dropped_calls;
    analysis->lost_calls += process->file.header.lost_calls;
    for (size_t i = 0; i < count; i++)
        if (observers[i].end_process)
            observers[i].end_process(observers[i].context, &pass);
    op_tracker_free(&trackers.ops);
    tally_free(&trackers.tally);
    model_close(model);
}

static void read_run(struct analysis *analysis, const struct observer *observers, size_t count) {
    const struct run *run = analysis->run;
    for (size_t i = 0; i < run->processes.count; i++)
        read_process(analysis, run->processes.items[i], observers, count);
    ranks_finish(&analysis->ranks);
    totals_finish(&analysis->totals);
    ops_sort(&analysis->ops, "time");
    kernels_sort(&analysis->kernels, "time");
}

void analysis_read(struct analysis *analysis, const struct run *run, const struct observer *observers, size_t count) {
    *analysis = (struct analysis){.run = run};
    read_run(analysis, observers, count);
}

void analysis_read_by_range(struct analysis *analysis, const struct run *run, const struct observer *observers,
                            size_t count) {
    *analysis = (struct analysis){.run = run, .is_by_range = true};
    read_run(analysis, observers, count);
}

void analysis_free(struct analysis *analysis) {
    for (size_t i = 0; i < analysis->processes.count; i++)
        devices_free(&analysis->processes.items[i].devices);
    map_free(&analysis->range_names, free);
    ranks_free(&analysis->ranks);
    totals_free(&analysis->totals);
    libraries_free(&analysis->libraries);
    kernels_free(&analysis->kernels);
    timing_free(&analysis->timing);
    ops_free(&analysis->ops);
    free(analysis->processes.items);
}
