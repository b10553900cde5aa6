#include "tools/analysis/reading.h"

#include "tools/analysis/copies.h"
#include "tools/analysis/dropped_work.h"
#include "tools/analysis/step_window.h"
#include "tools/analysis/window.h"

/* What follows the events of one process. */
struct trackers {
    struct pass pass; /* first, so that it stands for them all */
    unsigned parts;
    struct tally tally;
    struct op_tracker ops;
    struct kernel_tracker kernels;
    struct queues queues;
    struct memory memory;
    struct range_tracker ranges;
    struct step_tracker steps;
    struct lines *lines;
    struct window_filter filter;
    bool has_reached_window;
    bool *unwanted_ends; /* by function->index */
};

static void add_work(struct trackers *trackers, const struct call *call) {
    if (call->is_uncounted || call_is_inside(call, TRAITS_DEVICE_WORK)) {
        if (trackers->parts & ANALYSE_KERNELS)
            kernel_tracker_begin_call(&trackers->kernels, call, call->device);
        if (trackers->parts & ANALYSE_QUEUES && call_traits(call) & TRAIT_LAUNCH && !call->is_uncounted)
            queues_add_inner_launch(&trackers->queues, call);
        return;
    }
    struct devices *devices = trackers->memory.devices;
    struct place place = stream_place(trackers->memory.objects, call);
    if (trackers->parts & ANALYSE_KERNELS)
        kernel_tracker_begin_call(&trackers->kernels, call, place.device);
    if (trackers->parts & ANALYSE_QUEUES)
        queues_add_work(&trackers->queues, call, place);
    if (call->failed || call->captured || !(trackers->parts & ANALYSE_WORK))
        return;
    devices_add_work(devices, call, place);
    if (call_traits(call) & TRAIT_COPY)
        device_add_copy(devices_get(devices, place.device), copy_decode(&trackers->memory, call), 1,
                        call_duration(call));
}

static void add_activity(struct trackers *trackers, const struct trace_event *event) {
    const struct attribution *attribution = &trackers->kernels.latest;
    if (trackers->parts & ANALYSE_OPS)
        op_tracker_add_activity(&trackers->ops, &event->activity);
    if (trackers->parts & ANALYSE_KERNELS)
        kernel_tracker_add_activity(&trackers->kernels, &event->activity);
    if (trackers->parts & ANALYSE_QUEUES)
        queues_add_activity(&trackers->queues, &event->activity, attribution);
    if (!(trackers->parts & ANALYSE_WORK))
        return;
    struct device *device = devices_get(trackers->memory.devices, event->activity.device);
    device->is_used = true;
    if (trackers->parts & ANALYSE_BUSY)
        busy_add(&device->busy, trackers->memory.objects->process, &event->activity,
                 attribution->call_id ? attribution->call_start_ns : -1, event->time_ns);
}

static void add_awaited(struct trackers *trackers, const struct trace_event *event) {
    struct activity waited = activity_awaited(event);
    busy_add(&devices_get(trackers->memory.devices, waited.device)->busy, trackers->memory.objects->process, &waited,
             -1, event->time_ns);
}

static void add_sample(struct trackers *trackers, const struct trace_event *event) {
    const struct process *process = trackers->memory.objects->process;
    struct cost *cost = lines_cost(trackers->lines, sites_stack(&process->catalog, event->host.site));
    cost->away_ns += (uint64_t)event->host.duration_ns;
    if (trackers->steps.rhythm.count && !trackers->steps.costs.steps && !process->window.is_set)
        cost->start_up_ns += (uint64_t)event->host.duration_ns;
}

static void add_blocking(struct trackers *trackers, const struct blocking *blocking) {
    trackers->tally.counts.wait_ns += (uint64_t)blocking->ns;
    if (trackers->parts & ANALYSE_LINES)
        lines_cost(trackers->lines, blocking->stack)->wait_ns += (uint64_t)blocking->ns;
    step_tracker_add_blocking(&trackers->steps, blocking);
}

static inline bool changes_memory(const struct trackers *trackers, const struct call *call) {
    return memory_is_affected(&trackers->memory, call) && trackers->parts & ANALYSE_MEMORY;
}

static inline void track(struct trackers *trackers, const struct trace_event *event) {
    const struct call *call = event->call;
    bool has_ops = trackers->parts & ANALYSE_OPS;
    if (event->kind == TRACE_BEGIN) {
        tally_add_call(&trackers->tally, call);
        if (function_waits(call->function) && !call->depth && trackers->parts & ANALYSE_LINES &&
            call_duration(call) > 0)
            lines_cost(trackers->lines, call_stack(call))->wait_ns += (uint64_t)call_duration(call);
        if (has_ops && (call->parent || trackers->ops.rules[call->function->index].purpose == PURPOSE_EXECUTE))
            op_tracker_begin_call(&trackers->ops, call);
        if (call_traits(call) & TRAITS_DEVICE_WORK && trackers->parts & (ANALYSE_KERNELS | ANALYSE_WORK))
            add_work(trackers, call);
        if (call_traits(call) & TRAITS_MAY_DRAIN && trackers->parts & ANALYSE_QUEUES)
            queues_add_wait(&trackers->queues, call);
    } else if (event->kind == TRACE_END) {
        if (has_ops && trackers->ops.rules[call->function->index].purpose > PURPOSE_EXECUTE)
            op_tracker_end_call(&trackers->ops, call);
        if (changes_memory(trackers, call))
            memory_end_call(&trackers->memory, call);
        if (event->awaited.is_set && trackers->parts & ANALYSE_BUSY && trackers->parts & ANALYSE_WORK)
            add_awaited(trackers, event);
    } else if (event->kind == TRACE_ACTIVITY) {
        add_activity(trackers, event);
    } else if (event->kind == TRACE_HOST) {
        add_sample(trackers, event);
    } else if (trackers->parts & ANALYSE_RANGES && event->kind != TRACE_DELAY) {
        range_tracker_add_event(&trackers->ranges, event);
    }
}

static void leave_out_ends(struct trackers *trackers) {
    const struct catalog *catalog = &trackers->pass.process->catalog;
    trackers->unwanted_ends = allocate(catalog->functions.count);
    for (size_t i = 0; i < catalog->functions.count; i++) {
        const struct function *function = catalog->functions.items[i];
        trackers->unwanted_ends[i] = function->role == ROLE_NONE &&
                                     !(function->traits & (TRAIT_MEMORY | TRAIT_UNMAPS)) &&
                                     !trackers->memory.effects[i] && trackers->ops.rules[i].purpose <= PURPOSE_EXECUTE;
    }
    reader_leave_out_ends(trackers->pass.model->reader, trackers->unwanted_ends);
}

/* A call before the window counts in no total, but the memory and the algorithms that it left are still there. */
static void track_earlier(struct trackers *trackers, const struct trace_event *event) {
    if (event->call->is_repeat)
        return;
    struct call call = *event->call;
    bool has_ops = trackers->parts & ANALYSE_OPS;
    if (event->kind == TRACE_END && has_ops)
        op_tracker_end_call(&trackers->ops, &call);
    call.is_uncounted = true;
    if (changes_memory(trackers, &call))
        (event->kind == TRACE_BEGIN ? memory_begin_call : memory_end_call)(&trackers->memory, &call);
}

static void reach_window(struct trackers *trackers) {
    if (!trackers->has_reached_window)
        memory_enter_window(&trackers->memory);
    trackers->has_reached_window = true;
}

static bool is_in_window(struct trackers *trackers, const struct window *window, const struct trace_event *event) {
    if (event->time_ns >= window->since_ns)
        reach_window(trackers);
    if (window_admits(&trackers->filter, *window, event))
        return true;
    if ((event->kind == TRACE_BEGIN || event->kind == TRACE_END) && event->call->start_ns <= window->until_ns)
        track_earlier(trackers, event);
    return false;
}

static struct process_analysis *begin_process(struct analysis *analysis, struct trackers *trackers,
                                              struct model *model) {
    struct process *process = model->process;
    struct process_analysis *result = VECTOR_PUSH(analysis->processes);
    result->process = process;
    result->crash_signal = (int)note_number(process->catalog.crash, FIELD(crash, signal), 0);
    result->driver_version = note_number(catalog_last(&process->catalog, NOTE(driver)), FIELD(driver, version), -1);
    devices_init(&result->devices, &process->catalog);
    trackers->parts = analysis->parts;
    tally_init(&trackers->tally, &analysis->totals, process);
    op_tracker_init(&trackers->ops, &analysis->ops, &model->objects);
    kernel_tracker_init(&trackers->kernels, &analysis->kernels, &trackers->ops);
    queues_init(&trackers->queues, &model->objects);
    memory_init(&trackers->memory, &result->devices, model, &analysis->lines);
    if (!(analysis->parts & ANALYSE_MEMORY))
        trackers->memory.catch_up_ns = INT64_MAX;
    if (analysis->parts & ANALYSE_WORK && !process->window.is_set)
        tensors_mark_moments(&result->devices, process);
    layer_costs_begin_process(&analysis->lines.layers, &process->catalog);
    result->exception = exception_of(process);
    trackers->lines = analysis->kernels.lines = &analysis->lines;
    range_tracker_init(&trackers->ranges, process, &model->dropped,
                       analysis->parts & ANALYSE_BY_RANGE ? &analysis->range_names : NULL);
    trackers->ops.ranges = &trackers->ranges;
    return result;
}

/* The first step loads code and tries algorithms. */
static int64_t start_up_end(const struct steps *steps) {
    const struct step *first = steps->rows.items;
    if (!steps->count || first->number)
        return INT64_MIN;
    return first->count == 1 && steps_warm_up(steps) ? first->when.end_ns : first->when.start_ns;
}

static void note_cards(struct ops *ops, const struct devices *devices) {
    for (size_t i = 0; i < devices->all.count; i++) {
        const struct device *device = devices->all.items[i];
        bool ran_ops = false;
        for (size_t j = 0; device->index >= 0 && device->index < 64 && !ran_ops && j < ops->all.count; j++)
            ran_ops = ops->all.items[j]->devices >> device->index & 1;
        if (ran_ops)
            ops_note_card(ops, card_named(device->name));
    }
}

/* The table knows no ranges. */
static void add_remainder(struct trackers *trackers, const struct process *process) {
    unsigned parts = trackers->parts & ANALYSE_BY_RANGE ? 0 : trackers->parts;
    tally_add_remainder(&trackers->tally, process);
    dropped_add_work(process,
                     (struct work_takers){parts & ANALYSE_OPS ? &trackers->ops : NULL,
                                          parts & ANALYSE_KERNELS ? &trackers->kernels : NULL,
                                          parts & ANALYSE_MEMORY ? &trackers->memory : NULL,
                                          parts & ANALYSE_WORK ? trackers->memory.devices : NULL, trackers->lines});
}

struct pass *reading_run(struct analysis *analysis, struct process *process, const struct observer *observers,
                         size_t count) {
    /* The tracker sees only the window, so it cannot number the steps. */
    bool cuts_steps = analysis->parts & ANALYSE_STEPS && process->window.is_set && !process->window.last_blocks &&
                      !process->window.numbers_steps;
    struct steps cut_steps = cuts_steps ? steps_in_window(analysis->run, process) : (struct steps){0};
    struct rhythm rhythm = analysis->parts & ANALYSE_STEPS ? rhythm_find(process) : (struct rhythm){0};
    struct model *model = model_open(process);
    struct trackers *trackers = allocate(sizeof *trackers);
    struct process_analysis *result = begin_process(analysis, trackers, model);
    step_tracker_init(&trackers->steps, &result->steps, rhythm, process, &result->devices, &trackers->kernels);
    trackers->steps.keeps_causes = analysis->parts & ANALYSE_CAUSES;
    if (analysis->parts & ANALYSE_TIME)
        step_tracker_keep_account(&trackers->steps, &result->account, &trackers->memory,
                                  cuts_steps ? &cut_steps : NULL);
    struct pass *pass = &trackers->pass;
    *pass = (struct pass){analysis,
                          process,
                          model,
                          &trackers->ops,
                          &trackers->memory,
                          result,
                          &trackers->kernels.latest,
                          &trackers->queues,
                          &trackers->ranges,
                          &trackers->steps.costs};
    leave_out_ends(trackers);
    for (size_t i = 0; i < count; i++)
        if (observers[i].begin_process)
            observers[i].begin_process(observers[i].context, pass);
    for (const struct trace_event *event; (event = model_next(model));) {
        if (!process->window.is_set || trackers->memory.catch_up_ns <= process->window.until_ns)
            memory_pass_time(&trackers->memory, event->time_ns);
        if (process->window.is_set && !is_in_window(trackers, &process->window, event)) {
            if (process->window.numbers_steps && rhythm.count)
                step_tracker_add_outside(&trackers->steps, model, event);
            continue;
        }
        trackers->queues.latest.ns = 0;
        track(trackers, event);
        if (rhythm.count)
            step_tracker_add_event(&trackers->steps, event);
        if (trackers->steps.account.account &&
            !(event->kind == TRACE_BEGIN && call_is_inside(event->call, TRAITS_DEVICE_WORK)))
            step_tracker_add_to_account(&trackers->steps, event);
        if (trackers->queues.latest.ns)
            add_blocking(trackers, &trackers->queues.latest);
        for (size_t i = 0; i < count; i++)
            if (observers[i].event)
                observers[i].event(observers[i].context, pass, event);
        if (event->kind == TRACE_BEGIN && changes_memory(trackers, event->call))
            memory_begin_call(&trackers->memory, event->call);
    }
    step_tracker_finish(&trackers->steps);
    if (cuts_steps) {
        steps_free(&result->steps);
        result->steps = cut_steps;
    }
    if (process->window.is_set)
        reach_window(trackers);
    memory_finish(&trackers->memory);
    if (analysis->parts & ANALYSE_MEMORY && !process->window.is_set)
        dropped_add_memory(&trackers->memory);
    if (window_holds_dropped(process))
        add_remainder(trackers, process);
    if (analysis->parts & ANALYSE_WORK && !process->window.is_set)
        tensors_read(&result->devices, &analysis->lines.layers, process, &result->exception);
    for (size_t i = 0; analysis->parts & ANALYSE_WORK && i < result->devices.all.count; i++)
        result->devices.all.items[i]->holders = holders_of_device(process, result->devices.all.items[i]);
    kernel_tracker_share_out(&trackers->kernels);
    op_tracker_share_out(&trackers->ops);
    range_tracker_finish(&trackers->ranges);
    kernel_tracker_finish(&trackers->kernels);
    for (size_t i = 0; i < result->devices.all.count; i++)
        busy_finish(&result->devices.all.items[i]->busy, start_up_end(&result->steps));
    note_cards(&analysis->ops, &result->devices);
    result->counts = trackers->tally.counts;
    /* The shim's own events can block too, and their time is in no call. */
    if (result->counts.wait_ns > result->counts.host_ns)
        result->counts.wait_ns = result->counts.host_ns;
    return pass;
}

void reading_free(struct pass *pass) {
    struct trackers *trackers = (struct trackers *)pass;
    op_tracker_free(&trackers->ops);
    tally_free(&trackers->tally);
    memory_free(&trackers->memory);
    queues_free(&trackers->queues);
    step_tracker_free(&trackers->steps);
    window_filter_free(&trackers->filter);
    model_close(trackers->memory.model);
    free(trackers->unwanted_ends);
    free(trackers);
}
