/* program-failed: the first process to fail did so, and no GPU call explains it. Later ranks' errors follow from it. */
#include "common/gpu_library.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/speed.h"
#include "tools/trace/fate.h"

struct run_state {
    const struct process *first;
    const struct site *site;
    struct uncaught exception; /* its texts are the analysis's */
    uint64_t calls;
    char *refusal; /* "F returned S", for a harmless status that the process may have taken badly */
    const char *remedy;
    int64_t pool_bytes, device_bytes; /* its peak on a device that it half filled, or 0 */
};

static void find_last_refusal(struct run_state *run, const struct inquiry *inquiry) {
    for (size_t i = 0; i < inquiry->failures.all.count && !run->refusal; i++) {
        const struct failure *failure = inquiry->failures.all.items[i];
        if (failure->meaning->symptoms & SYMPTOM_HARMLESS && failure->meaning->explanation &&
            !inquiry_worked_after(inquiry, failure->last_ns)) {
            run->refusal = string_format("%s returned %s", failure->function->name, failure->status_name);
            run->remedy = failure->meaning->explanation;
        }
    }
}

/* TensorFlow and JAX run out of memory inside one large allocation, and no call fails. */
static void find_pool(struct run_state *run, const struct inquiry *inquiry) {
    const struct devices *devices = &inquiry->pass->result->devices;
    for (size_t i = 0; i < devices->all.count; i++) {
        const struct device *device = devices->all.items[i];
        if (device->memory > 0 && device->usage.peak_bytes >= device->memory / 2) {
            run->pool_bytes = device->usage.peak_bytes;
            run->device_bytes = device->memory;
        }
    }
}

/* A script may try a command, and go on when it fails. */
static bool was_followed(const struct process *process) {
    for (size_t i = 0; process->rank == NO_RANK && i < process->run->all.count; i++)
        if (process->run->all.items[i]->start_ns > process->end_ns)
            return true;
    return false;
}

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    struct run_state *run = run_state;
    const struct process *process = inquiry->process;
    (void)state;
    if (process_fate(process) < FATE_FAILED || was_followed(process) ||
        (run->first && process->end_ns >= run->first->end_ns))
        return;
    free(run->refusal);
    *run = (struct run_state){.first = process,
                              .site = inquiry_last_host_site(inquiry),
                              .exception = inquiry->pass->result->exception,
                              .calls = inquiry->pass->result->counts.calls};
    find_last_refusal(run, inquiry);
    find_pool(run, inquiry);
}

static bool follows(const struct finding *finding, const struct process *first) {
    return finding->process && finding->process != first && finding->process->rank != NO_RANK &&
           first->rank != NO_RANK && finding->time_ns > first->end_ns;
}

/* A hang is of the ranks that are left waiting. It explains their failure and their launcher's, and no other rank's. */
static bool is_blamed(const struct findings *findings, const struct process *first) {
    for (size_t i = 0; i < findings->all.count; i++) {
        const struct finding *finding = findings->all.items[i];
        if (finding->severity == SEVERITY_ERROR && !finding->is_withdrawn && !follows(finding, first) &&
            (finding->kind != FINDING_HANG || finding->victim == first || first->rank == NO_RANK))
            return true;
    }
    return false;
}

static void describe_exception(struct finding *finding, const struct process *process,
                               const struct uncaught *exception) {
    char *headline = exception_headline(exception);
    const char *end = strchr(".?!", headline[strlen(headline) - !!*headline]) ? "" : ".";
    if (process->rank != NO_RANK)
        finding_title(finding, "The first to fail was rank %d, with %s%s", process->rank, headline, end);
    else
        finding_title(finding, "The program ended with %s%s", headline, end);
    finding->time_ns = exception->time_ns;
    finding->site = stack_site(exception->stack);
    if (!strstr(headline, exception->message))
        finding_evidence(finding, "Its message: %s", exception->message);
    if (exception->stack && exception->stack->frame != finding->site)
        finding_evidence(finding, "It was raised in %s%s.", or_unknown(exception->stack->frame->function),
                         at_site(exception->stack->frame).text);
    free(headline);
}

static void report(const struct run_state *run, struct findings *findings) {
    const struct process *process = run->first;
    struct finding *finding = findings_add(findings, FINDING_PROGRAM_FAILED, SEVERITY_ERROR, process);
    int status = process->file.header.ending_code;
    if (process->rank != NO_RANK)
        finding_title(finding,
                      "The first to fail was rank %d, with exit status %d, and no GPU call in the trace explains it.",
                      process->rank, status);
    else
        finding_title(finding, "The program exited with status %d, and no GPU call in the trace explains it.", status);
    finding->time_ns = process->end_ns;
    finding_evidence(finding, "%s (pid %u on %s) had run for %s, and made %s GPU call%s.", path_base(process->program),
                     process->pid, process->host, unit_duration(process->end_ns - process->start_ns).text,
                     unit_count((int64_t)run->calls).text, plural(run->calls));
    if (run->exception.type) {
        describe_exception(finding, process, &run->exception);
        if (run->refusal) {
            finding_evidence(finding, "It did no GPU work after %s.", run->refusal);
            finding_advice(finding, "%s", run->remedy);
        }
        finding_advice(
            finding,
            "No GPU call in the trace explains it, so start at that line. %s error output has the whole traceback.",
            process->rank != NO_RANK ? "That rank's" : "The program's");
        return;
    }
    /* A package's own line, with none of the user's above it, is mostly its tidying up at exit. */
    if (run->site && !run->site->is_installed)
        finding_evidence(finding, "After its last GPU work, Python was last seen at %s.", run->site->label);
    if (run->pool_bytes)
        finding_evidence(finding,
                         "It had taken %s of the device's %s. If that is a framework's pool, it can run out "
                         "with no call failing.",
                         unit_bytes(run->pool_bytes).text, unit_bytes(run->device_bytes).text);
    if (run->refusal) {
        finding_title(finding, "%s exited with status %d, and did no GPU work after %s.",
                      process->rank != NO_RANK ? "The first rank to fail" : "The program", status, run->refusal);
        finding_advice(finding, "%s Otherwise read its own error output.", run->remedy);
        return;
    }
    finding_advice(finding, process->rank != NO_RANK
                                ? "Read that rank's own error output. What the other ranks print comes after it."
                                : "Read the program's own error output.");
    finding_advice(finding, "The trace does not show a framework's own errors, nor those of a CUDA runtime that is "
                            "linked statically.");
}

static void conclude_run(void *run_state, const struct analysis *analysis, struct findings *findings) {
    const struct run_state *run = run_state;
    (void)analysis;
    if (!run->first)
        return;
    if (run->first->state == PROCESS_EXITED && !is_blamed(findings, run->first))
        report(run, findings);
    free(run->refusal);
    for (size_t i = 0; i < findings->all.count; i++) {
        struct finding *finding = findings->all.items[i];
        if (finding->severity != SEVERITY_ERROR || finding->kind == FINDING_HANG || !follows(finding, run->first))
            continue;
        finding->severity = SEVERITY_WARNING;
        finding_evidence(finding, "Rank %d had failed before this.", run->first->rank);
    }
}

const struct rule program_rule = {
    .run_state_size = sizeof(struct run_state), .conclude = conclude, .conclude_run = conclude_run};
