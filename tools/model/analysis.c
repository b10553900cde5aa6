#include "tools/model/analysis.h"

static void add_counts(struct call_counts *sum, const struct call_counts *more) {
    sum->calls += more->calls;
    sum->errors += more->errors;
    sum->host_ns += more->host_ns;
    sum->wait_ns += more->wait_ns;
    sum->in_flight += more->in_flight;
}

static void read_process(struct analysis *analysis, struct process *process, const struct observer *observers,
                         size_t count) {
    struct model *model = model_open(process);
    struct process_analysis *result = VECTOR_PUSH(analysis->processes);
    struct pass pass = {.analysis = analysis, .process = process, .model = model, .result = result};
    struct tally tally;
    result->process = process;
    result->crash_signal = (int)note_number(process->catalog.crash, "signal", 0);
    result->driver_version = note_number(catalog_last(&process->catalog, "driver"), "version", -1);
    tally_init(&tally, &analysis->totals, process);
    libraries_add_process(&analysis->libraries, process);
    for (size_t i = 0; i < count; i++)
        if (observers[i].begin_process)
            observers[i].begin_process(observers[i].context, &pass);
    for (const struct trace_event *event; (event = model_next(model));) {
        if (event->kind == TRACE_BEGIN)
            tally_add_call(&tally, event->call);
        for (size_t i = 0; i < count; i++)
            if (observers[i].event)
                observers[i].event(observers[i].context, &pass, event);
    }
    result->counts = tally.counts;
    add_counts(&analysis->counts, &tally.counts);
    analysis->dropped_calls += trace_file_retention(&process->file)->dropped_calls;
    analysis->lost_calls += process->file.header.lost_calls;
    for (size_t i = 0; i < count; i++)
        if (observers[i].end_process)
            observers[i].end_process(observers[i].context, &pass);
    tally_free(&tally);
    model_close(model);
}

void analysis_read(struct analysis *analysis, const struct run *run, const struct observer *observers, size_t count) {
    *analysis = (struct analysis){.run = run};
    for (size_t i = 0; i < run->processes.count; i++)
        read_process(analysis, run->processes.items[i], observers, count);
    totals_finish(&analysis->totals);
}

void analysis_free(struct analysis *analysis) {
    totals_free(&analysis->totals);
    libraries_free(&analysis->libraries);
    free(analysis->processes.items);
}
