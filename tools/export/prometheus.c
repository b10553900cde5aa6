#include "tools/export/prometheus.h"

#include "tools/analysis/step_window.h"
#include "tools/analysis/window.h"
#include "tools/diagnose/diagnosis.h"
#include "tools/render/output_file.h"
#include "tools/watch/glance.h"

enum {
    RECENT_BLOCKS = 128
};

static const int64_t recent_ns = 60000000000;

enum metric {
    RUNNING,
    PAUSED,
    CALLS,
    STEP,
    TIME,
    BUSY,
    MEMORY,
    PEAK_MEMORY,
    OPEN_CALL,
    FINDINGS,
    FINDING,
    METRICS,
};

static const struct {
    const char *name, *type, *help;
} metrics[] = {
    [RUNNING] = {"running", "gauge", "1 until the process is known to have ended."},
    [PAUSED] = {"paused", "gauge", "1 while its recording is paused."},
    [CALLS] = {"calls_total", "counter", "GPU calls that the process has made."},
    [STEP] = {"step_seconds", "gauge", "The median time of its last 20 steps."},
    [TIME] = {"time_ratio", "gauge", "The share of its recent steps' time that one part took."},
    [BUSY] = {"device_busy_ratio", "gauge", "The share of up to the last minute in which its work ran on the device."},
    [MEMORY] = {"memory_bytes", "gauge", "Memory that it holds on the device."},
    [PEAK_MEMORY] = {"memory_peak_bytes", "gauge", "The most that it has held there."},
    [OPEN_CALL] = {"oldest_open_call_seconds", "gauge", "The age of its oldest call that has not returned, or 0."},
    [FINDINGS] = {"findings", "gauge", "Findings in the recent part of the run."},
    [FINDING] = {"finding", "gauge", "1 for each kind of them."},
};

struct exporter {
    struct text samples[METRICS]; /* those of one metric must stand together */
    struct text labels;           /* of the current run or process */
    struct map seen;              /* series, by their names and labels */
    struct interval recent;
    struct devices devices; /* for their work in that time */
};

static void add_label(struct text *labels, const char *name, const char *value) {
    struct text printable = {0};
    text_add_escaped(&printable, span_of(value ? value : ""));
    text_format(labels, "%s%s=\"", labels->length ? "," : "", name);
    for (const char *at = text_string(&printable); *at; at++)
        text_format(labels, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    text_add_char(labels, '"');
    text_free(&printable);
}

static void set_labels(struct exporter *exporter, const struct run *run, const struct process *process) {
    exporter->labels.length = 0;
    add_label(&exporter->labels, "run", run->name ? run->name : run->all.items[0]->file.path);
    if (!process)
        return;
    add_label(&exporter->labels, "host", process->host);
    text_format(&exporter->labels, ",pid=\"%u\"", process->pid);
    if (process->rank != NO_RANK)
        text_format(&exporter->labels, ",rank=\"%d\"", process->rank);
}

__attribute__((format(printf, 4, 5))) static void add_sample(struct exporter *exporter, enum metric metric,
                                                             double value, const char *more_labels, ...) {
    struct text series = {0};
    va_list arguments;
    va_start(arguments, more_labels);
    text_format(&series, "gputrace_%s{%s", metrics[metric].name, text_string(&exporter->labels));
    text_format_list(&series, more_labels, arguments);
    va_end(arguments);
    /* A pid can come twice in a run, and a repeated series would fail the whole scrape. */
    if (!map_put(&exporter->seen, map_key(text_span(&series)), exporter))
        text_format(&exporter->samples[metric], "%s} %.15g\n", text_string(&series), value);
    text_free(&series);
}

static void begin_process(void *context, const struct pass *pass) {
    struct exporter *exporter = context;
    struct interval read = window_interval(pass->process);
    int64_t dropped_until_ns = pass->model->dropped.period.end_ns;
    exporter->recent = interval_overlap(read, (struct interval){read.end_ns - recent_ns, INT64_MAX});
    if (dropped_until_ns > exporter->recent.start_ns && dropped_until_ns < read.end_ns)
        exporter->recent.start_ns = dropped_until_ns;
    exporter->devices = (struct devices){0};
}

static void take_event(void *context, const struct pass *pass, const struct trace_event *event) {
    struct exporter *exporter = context;
    if (event->kind != TRACE_ACTIVITY)
        return;
    struct activity part = event->activity;
    int64_t start_ns = part.has_start ? part.start_ns : event->time_ns - part.duration_ns;
    struct interval when = interval_overlap(exporter->recent, (struct interval){start_ns, start_ns + part.duration_ns});
    struct device *device = devices_get(&exporter->devices, part.device);
    part.has_start = true;
    part.start_ns = when.start_ns;
    part.duration_ns = interval_length(when);
    if (part.duration_ns)
        busy_add(&device->busy, pass->process, &part, -1, event->time_ns);
}

static void end_process(void *context, const struct pass *pass) {
    struct exporter *exporter = context;
    const struct process *process = pass->process;
    /* Its successor has the same pid. */
    bool is_shown = process->state != PROCESS_REPLACED;
    set_labels(exporter, pass->analysis->run, process);
    for (size_t i = 0; i < exporter->devices.all.count; i++) {
        struct device *device = exporter->devices.all.items[i];
        busy_finish(&device->busy, INT64_MIN);
        if (is_shown && device->index >= 0 && interval_length(exporter->recent))
            add_sample(exporter, BUSY, (double)device->busy.busy_ns / (double)interval_length(exporter->recent),
                       ",device=\"%d\"", device->index);
    }
    devices_free(&exporter->devices);
    if (is_shown && pass->result->steps.count)
        add_sample(exporter, STEP, (double)steps_recent_ns(&pass->result->steps) / 1e9, "%s", "");
    const struct account *account = &pass->result->account;
    for (enum part part = 0; is_shown && account->steps && interval_length(account->when) && part < TIME_PARTS; part++)
        if (account_time(account, part))
            add_sample(exporter, TIME, (double)account_time(account, part) / (double)interval_length(account->when),
                       ",part=\"%s\"", part_name(part));
}

static void add_process(struct exporter *exporter, const struct glance *glance, const struct process_glance *result) {
    const struct file_header *header = &result->process->file.header;
    int64_t oldest_ns = 0;
    for (size_t i = 0; i < glance->threads.count; i++) {
        const struct thread_glance *thread = &glance->threads.items[i];
        if (thread->process == result->process && thread->in_flight && thread->age_ns > oldest_ns)
            oldest_ns = thread->age_ns;
    }
    add_sample(exporter, RUNNING, result->is_live, "%s", "");
    add_sample(exporter, PAUSED, result->is_paused, "%s", "");
    add_sample(exporter, CALLS, (double)result->calls, "%s", "");
    add_sample(exporter, OPEN_CALL, (double)oldest_ns / 1e9, "%s", "");
    for (int device = 0; device + 1 < MEMORY_POOLS; device++) {
        const struct memory_figures *figures = &header->memory[device + 1];
        if (!figures->allocations)
            continue;
        add_sample(exporter, MEMORY, result->is_live ? (double)figures->live_bytes : 0, ",device=\"%d\"", device);
        add_sample(exporter, PEAK_MEMORY, (double)figures->peak_bytes, ",device=\"%d\"", device);
    }
}

static void add_findings(struct exporter *exporter, const struct findings *findings) {
    for (enum severity severity = SEVERITY_NOTE; severity <= SEVERITY_ERROR; severity++)
        add_sample(exporter, FINDINGS, (double)findings_count(findings, severity), ",severity=\"%s\"",
                   severity_name(severity));
    for (size_t i = 0; i < findings->all.count; i++)
        add_sample(exporter, FINDING, 1, ",id=\"%s\",severity=\"%s\"", finding_id(findings->all.items[i]),
                   severity_name(findings->all.items[i]->severity));
}

/* Ranks can only be compared over the same time. */
static void take_ends(const struct run *run) {
    struct window shared = {.since_ns = INT64_MIN};
    for (size_t i = 0; i < run->processes.count; i++) {
        struct process *process = run->processes.items[i];
        window_take_end(process, RECENT_BLOCKS);
        shared = process->window.since_ns > shared.since_ns ? process->window : shared;
    }
    for (size_t i = 0; i < run->processes.count; i++)
        run->processes.items[i]->window = shared;
}

static void add_run(struct exporter *exporter, const struct run *run) {
    struct diagnosis *diagnosis = diagnosis_new();
    struct observer observers[] = {diagnosis_observer(diagnosis),
                                   {exporter, begin_process, take_event, end_process, 0}};
    struct analysis analysis;
    struct glance glance = {0};
    glance_add_run(&glance, run);
    for (size_t i = 0; i < glance.processes.count; i++) {
        struct process *process = glance.processes.items[i].process;
        set_labels(exporter, run, process);
        if (process->state != PROCESS_REPLACED)
            add_process(exporter, &glance, &glance.processes.items[i]);
    }
    glance_free(&glance);
    if (!run->processes.items[0]->window.is_set)
        take_ends(run);
    analysis_read(&analysis, run, ANALYSE_ALL, observers, COUNT_OF(observers));
    struct findings findings = diagnosis_finish(diagnosis, &analysis);
    set_labels(exporter, run, NULL);
    add_findings(exporter, &findings);
    findings_free(&findings);
    analysis_free(&analysis);
}

void prometheus_export(FILE *file, const struct runs *runs) {
    struct exporter exporter = {0};
    struct text page = {0};
    for (size_t i = 0; i < runs->count; i++)
        add_run(&exporter, runs->items[i]);
    for (enum metric metric = 0; metric < METRICS; metric++) {
        if (exporter.samples[metric].length)
            text_format(&page, "# HELP gputrace_%s %s\n# TYPE gputrace_%s %s\n%s", metrics[metric].name,
                        metrics[metric].help, metrics[metric].name, metrics[metric].type,
                        text_string(&exporter.samples[metric]));
        text_free(&exporter.samples[metric]);
    }
    output_write(file, page.bytes, page.length);
    text_free(&page);
    text_free(&exporter.labels);
    map_free(&exporter.seen, NULL);
}
