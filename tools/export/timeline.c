#include "tools/export/timeline.h"

#include "tools/export/slice_arguments.h"
#include "tools/export/tracks.h"
#include "tools/render/units.h"
#include "tools/views/kernel_view.h"
#include "tools/views/process_view.h"

enum {
    NAME_WIDTH = 200,
    LONG_CALL_NS = 1000000,
};

struct timeline_writer {
    struct perfetto *perfetto;
    bool has_bookkeeping;
    int64_t offset_ns;
    struct map kernel_names; /* by struct kernel */
    struct json scratch;

    /* Of the current process. */
    struct window window;
    struct tracks tracks;
    struct schedule schedule;
    uint64_t flow_base;
    bool shows_memory;
};

static bool is_shown(const struct timeline_writer *writer, struct interval when) {
    return window_overlaps(writer->window, when.start_ns, when.end_ns);
}

static void begin_slice(struct timeline_writer *writer, uint64_t track, int64_t start_ns, const char *name) {
    perfetto_open(writer->perfetto, PERFETTO_BEGIN, track, writer->offset_ns + start_ns, span_of(name));
}

static void end_slice(struct timeline_writer *writer, uint64_t track, int64_t end_ns) {
    perfetto_end_slice(writer->perfetto, track, writer->offset_ns + end_ns);
}

static void mark(struct timeline_writer *writer, uint64_t track, int64_t time_ns, struct span name) {
    if (!is_shown(writer, (struct interval){time_ns, time_ns}))
        return;
    perfetto_open(writer->perfetto, PERFETTO_INSTANT, track, writer->offset_ns + time_ns, name);
    perfetto_close(writer->perfetto);
}

static struct interval call_interval(const struct process *process, const struct call *call) {
    bool lasts_to_end = call->outcome == CALL_IN_FLIGHT && process->end_ns > call->end_ns;
    return (struct interval){call->start_ns, lasts_to_end ? process->end_ns : call->end_ns};
}

static void begin_call(struct timeline_writer *writer, const struct pass *pass, const struct call *call) {
    begin_slice(writer, tracks_thread(&writer->tracks, call->lane, call->tid), call->start_ns, call->function->name);
    slice_describe_call(writer->perfetto, &writer->scratch, pass, call);
    if (call_traits(call) & TRAITS_DEVICE_WORK && !call_is_inside(call, TRAITS_DEVICE_WORK))
        perfetto_flow(writer->perfetto, writer->flow_base + call->id);
    perfetto_close(writer->perfetto);
}

static void end_call(struct timeline_writer *writer, const struct pass *pass, const struct call *call) {
    uint64_t track = tracks_thread(&writer->tracks, call->lane, call->tid);
    if (call->failed) {
        struct span status = value_name(call_result(call));
        char *name = status.length ? string_format("Failed: %.*s", (int)status.length, status.text)
                                   : string_format("Failed: status %d", (int)call->result);
        mark(writer, track, call->end_ns, span_of(name));
        free(name);
    }
    end_slice(writer, track, call_interval(pass->process, call).end_ns);
}

static const char *activity_name(struct timeline_writer *writer, const struct activity *activity,
                                 const struct attribution *attribution) {
    static const char *const kinds[] = {"unknown kernel", "copy", "memset", "device work"};
    const struct kernel *kernel = attribution->kernel;
    if (activity->kind == ACTIVITY_SPAN && attribution->launcher.function)
        return attribution->launcher.function;
    if (!kernel || !kernel->symbol)
        return kinds[activity->kind];
    char *name = map_get(&writer->kernel_names, (uintptr_t)kernel);
    if (!name)
        map_put(&writer->kernel_names, (uintptr_t)kernel, name = kernel_display_name(kernel, NAME_WIDTH));
    return name;
}

static void add_activity(struct timeline_writer *writer, const struct pass *pass, const struct activity *activity) {
    struct interval when;
    if (!schedule_place(&writer->schedule, activity, pass->attribution, &when) || !is_shown(writer, when))
        return;
    uint64_t track = tracks_stream(&writer->tracks, activity, when);
    begin_slice(writer, track, when.start_ns, activity_name(writer, activity, pass->attribution));
    slice_describe_activity(writer->perfetto, &writer->scratch, activity, pass->attribution);
    if (pass->attribution->call_id)
        perfetto_flow(writer->perfetto, writer->flow_base + pass->attribution->call_id);
    perfetto_close(writer->perfetto);
    end_slice(writer, track, when.end_ns);
}

static void add_range(void *context, const struct nvtx_range *range) {
    struct timeline_writer *writer = context;
    struct interval when = {range->start_ns, range->end_ns};
    if (!is_shown(writer, when))
        return;
    uint64_t track = tracks_range(&writer->tracks, range);
    begin_slice(writer, track, when.start_ns, range->name);
    if (!range->has_end)
        perfetto_text(writer->perfetto, span_of("outcome"), span_of("its end is not in the trace"));
    perfetto_close(writer->perfetto);
    end_slice(writer, track, when.end_ns);
}

static void count_usage(struct timeline_writer *writer, int device, const struct usage *usage, int64_t time_ns) {
    struct counter_track *counter = usage->allocations ? tracks_counter(&writer->tracks, device) : NULL;
    if (counter && counter->value != usage->live_bytes)
        perfetto_count(writer->perfetto, counter->track, writer->offset_ns + time_ns,
                       counter->value = usage->live_bytes);
}

static void count_memory(struct timeline_writer *writer, const struct devices *devices, int64_t time_ns) {
    for (size_t i = 0; i < devices->all.count; i++)
        count_usage(writer, devices->all.items[i]->index, &devices->all.items[i]->usage, time_ns);
    count_usage(writer, PINNED_MEMORY, &devices->pinned, time_ns);
    writer->shows_memory = true;
}

/* One that went wrong or took long is worth seeing, whatever its function. */
static bool is_mere_bookkeeping(const struct call *call) {
    return call_traits(call) & TRAIT_BOOKKEEPING && call_succeeded(call) && call_duration(call) < LONG_CALL_NS;
}

static void on_event(void *context, const struct pass *pass, const struct trace_event *event) {
    struct timeline_writer *writer = context;
    const struct call *call = event->call;
    bool is_call = event->kind == TRACE_BEGIN || event->kind == TRACE_END;
    if (is_call && !call->is_uncounted && (writer->has_bookkeeping || !is_mere_bookkeeping(call)) &&
        is_shown(writer, call_interval(pass->process, call)))
        (event->kind == TRACE_BEGIN ? begin_call : end_call)(writer, pass, call);
    else if (event->kind == TRACE_ACTIVITY)
        add_activity(writer, pass, &event->activity);
    else if (event->kind == TRACE_MARK)
        mark(writer, tracks_thread_ranges(&writer->tracks, event->lane, event->tid), event->time_ns, event->text);
    /* A window starts with what was allocated before it. */
    bool is_due = !writer->shows_memory || (event->kind == TRACE_END && memory_is_affected(pass->memory, call));
    if (is_due && is_shown(writer, (struct interval){event->time_ns, event->time_ns}))
        count_memory(writer, &pass->result->devices, event->time_ns);
}

static void on_begin(void *context, const struct pass *pass) {
    struct timeline_writer *writer = context;
    /* Work that was launched before the window may run in it, so the pass must see everything. */
    writer->window = pass->process->window;
    pass->process->window = (struct window){0};
    reader_leave_out_ends(pass->model->reader, NULL);
    tracks_init(&writer->tracks, writer->perfetto, pass->process);
    writer->shows_memory = false;
    pass->ranges->on_close = add_range;
    pass->ranges->context = writer;
}

static void mark_gaps(struct timeline_writer *writer, const struct process *process) {
    const struct file_header *header = &process->file.header;
    struct interval dropped = dropped_period(process);
    if (header->dropped_calls && is_shown(writer, dropped)) {
        char *name = string_format("The size cap dropped %s calls", unit_count((int64_t)header->dropped_calls).text);
        uint64_t track = perfetto_track(writer->perfetto, writer->tracks.own, "Missing");
        begin_slice(writer, track, dropped.start_ns, name);
        perfetto_close(writer->perfetto);
        end_slice(writer, track, dropped.start_ns + interval_length(dropped));
        free(name);
    }
    const struct note *note;
    for (size_t at = 0; (note = catalog_next(&process->catalog, NOTE(pause), &at));)
        mark(writer, writer->tracks.own, process_time(process, note->ticks),
             span_of(note_number(note, FIELD(pause, paused), 0) ? "Recording paused" : "Recording resumed"));
}

static void mark_death(struct timeline_writer *writer, const struct pass *pass) {
    const struct process *process = pass->process;
    struct text name = {0};
    if (process->catalog.crash) {
        text_format(&name, "Crash: %s", unit_signal(pass->result->crash_signal).text);
        mark(writer, writer->tracks.own, process_time(process, process->catalog.crash->ticks), text_span(&name));
    } else if (process->state == PROCESS_SIGNALLED || process->state == PROCESS_VANISHED) {
        text_add(&name, "The process ");
        process_add_ending(&name, process);
        mark(writer, writer->tracks.own, process->end_ns, text_span(&name));
    }
    text_free(&name);
}

static void add_steps(struct timeline_writer *writer, const struct steps *steps) {
    uint64_t track = steps->count ? perfetto_track(writer->perfetto, writer->tracks.own, "Steps") : 0;
    for (size_t i = 0; i < steps->rows.count; i++) {
        const struct step *row = &steps->rows.items[i];
        if (!is_shown(writer, (struct interval){row->when.start_ns, row->when.end_ns - 1}))
            continue;
        char *name = string_format(row->count > 1 ? "Steps %llu-%llu" : "Step %llu", (unsigned long long)row->number,
                                   (unsigned long long)(row->number + row->count - 1));
        begin_slice(writer, track, row->when.start_ns, name);
        perfetto_close(writer->perfetto);
        end_slice(writer, track, row->when.end_ns);
        free(name);
    }
}

static void on_end(void *context, const struct pass *pass) {
    struct timeline_writer *writer = context;
    add_steps(writer, &pass->result->steps);
    mark_gaps(writer, pass->process);
    mark_death(writer, pass);
    pass->process->window = writer->window;
    tracks_free(&writer->tracks);
    schedule_free(&writer->schedule);
}

void timeline_export(struct perfetto *perfetto, const struct run *run, bool has_bookkeeping, int64_t offset_ns) {
    /* Call ids are unique only within a run. */
    struct timeline_writer writer = {.perfetto = perfetto,
                                     .has_bookkeeping = has_bookkeeping,
                                     .offset_ns = offset_ns,
                                     .scratch = {.plain = true},
                                     .flow_base = perfetto->last_track << 40};
    struct observer observer = {
        .context = &writer, .begin_process = on_begin, .event = on_event, .end_process = on_end};
    struct analysis analysis;
    analysis_read(&analysis, run, ANALYSE_STEPS | ANALYSE_RANGES, &observer, 1);
    analysis_free(&analysis);
    map_free(&writer.kernel_names, free);
    json_free(&writer.scratch);
}
