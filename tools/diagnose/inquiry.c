#include "tools/diagnose/inquiry.h"

#include "common/gpu_library.h"
#include "tools/state/remainder.h"
#include "tools/symbols/demangle.h"

enum {
    KERNEL_NAME_WIDTH = 120
};

static bool is_work(const struct kind *kind, const void *unused) {
    (void)unused;
    return kind_traits(kind) & TRAITS_DEVICE_WORK;
}

static bool has_dropped_work(const struct process *process) {
    struct dropped_calls dropped = remainder_count(process, is_work, NULL);
    return dropped.calls > dropped.errors;
}

void inquiry_begin(struct inquiry *inquiry, const struct pass *pass) {
    const struct process *process = pass->process;
    *inquiry = (struct inquiry){
        .pass = pass,
        .process = process,
        .dropped_work = has_dropped_work(process),
        .driver_cuda = pass->result->driver_version,
        .runtime_cuda = -1,
        .cudnn_cuda = -1,
        .device_count = -1,
    };
    libraries_add_process(&inquiry->libraries, process);
    failures_init(&inquiry->failures, &process->catalog);
}

static void take_answer(struct inquiry *inquiry, const struct call *call) {
    int64_t *answer = call_traits(call) & TRAIT_COUNTS_DEVICES            ? &inquiry->device_count
                      : call_traits(call) & TRAIT_TELLS_DRIVER            ? &inquiry->driver_cuda
                      : call->function->signature->family == FAMILY_CUDNN ? &inquiry->cudnn_cuda
                                                                          : &inquiry->runtime_cuda;
    if (*answer > 0)
        return;
    struct arguments arguments;
    arguments_decode(&arguments, call);
    *answer = value_integer(arguments.signature->parameter_count ? argument_value(&arguments, 0) : call_result(call),
                            *answer);
}

void inquiry_add_call(struct inquiry *inquiry, const struct call *call) {
    inquiry->last_call_ns = call->start_ns;
    failures_add_call(&inquiry->failures, inquiry->pass->model, call);
    if (inquiry->fatal_function)
        suspects_add_meanwhile(&inquiry->fatal_suspects, call);
    if (call->outcome == CALL_IN_FLIGHT && !call->depth &&
        note_number(inquiry->process->catalog.crash, FIELD(crash, lane), -1) == call->lane &&
        !inquiry->fatal_function) {
        const char *range = range_tracker_name(inquiry->pass->ranges, call);
        inquiry->fatal_function = call->function;
        inquiry->fatal_range = range ? string_copy(range) : NULL;
        quoted_call_set(&inquiry->fatal_call, inquiry->pass->model, call);
        suspects_find(&inquiry->fatal_suspects, &inquiry->pass->model->objects, call);
    }
    if (call_is_work(call)) {
        if (!inquiry->work++)
            inquiry->first_work_ns = call->start_ns;
        inquiry->last_work_ns = call->start_ns;
    } else if (call_traits(call) & (TRAIT_COUNTS_DEVICES | TRAIT_TELLS_DRIVER | TRAIT_TELLS_RUNTIME) &&
               call_succeeded(call)) {
        take_answer(inquiry, call);
    }
}

void inquiry_free(struct inquiry *inquiry) {
    libraries_free(&inquiry->libraries);
    failures_free(&inquiry->failures);
    quoted_call_free(&inquiry->fatal_call);
    free(inquiry->fatal_range);
    suspects_free(&inquiry->fatal_suspects);
    for (size_t i = 0; i < COUNT_OF(inquiry->scratch); i++)
        free(inquiry->scratch[i]);
}

bool inquiry_process_failed(const struct inquiry *inquiry) {
    const struct process *process = inquiry->process;
    return inquiry_own_crash(inquiry) || (process->state == PROCESS_EXITED && process->file.header.ending_code);
}

const struct note *inquiry_own_crash(const struct inquiry *inquiry) {
    const struct note *crash = inquiry->process->catalog.crash;
    return note_number(crash, FIELD(crash, sender), inquiry->process->pid) == inquiry->process->pid ? crash : NULL;
}

bool inquiry_has_all(const struct inquiry *inquiry, unsigned kinds) {
    return !inquiry->process->window.is_set && !process_may_lack(inquiry->process, kinds) &&
           !inquiry->process->file.header.dropped_calls;
}

enum severity inquiry_severity_of_trouble(const struct inquiry *inquiry, int64_t time_ns) {
    bool went_on = inquiry_worked_after(inquiry, time_ns);
    if (inquiry_process_failed(inquiry))
        return went_on ? SEVERITY_WARNING : SEVERITY_ERROR;
    return went_on ? SEVERITY_NOTE : inquiry_did_work(inquiry) ? SEVERITY_WARNING : SEVERITY_ERROR;
}

/* cudaGetLastError and the like only repeat what another call returned. */
static bool is_echo(const struct inquiry *inquiry, const struct failure *failure) {
    if (!(failure->function->traits & TRAIT_ECHOES))
        return false;
    for (size_t i = 0; inquiry->failures.all.items[i] != failure; i++)
        if (strcmp(inquiry->failures.all.items[i]->status_name, failure->status_name) == 0)
            return true;
    return false;
}

bool inquiry_judge_failure(const struct inquiry *inquiry, const struct failure *failure, enum severity *severity) {
    bool went_on = failure->succeeded_later || inquiry_worked_after(inquiry, failure->last_ns);
    if (failure->is_explained || is_echo(inquiry, failure) || (failure->is_question && went_on))
        return false;
    const struct signature *signature = failure->function->signature;
    bool lost_work = signature->traits & TRAITS_DEVICE_WORK && !failure->succeeded_later;
    /* A failed creation comes before the errors of the calls that then got no handle. */
    bool may_be_cause =
        !inquiry_has_error(inquiry) || (signature->role == ROLE_CREATE && inquiry_has(inquiry, FINDING_INVALID_HANDLE));
    if (inquiry_process_failed(inquiry) && !went_on)
        *severity = may_be_cause ? SEVERITY_ERROR : SEVERITY_WARNING;
    else if (inquiry_process_failed(inquiry))
        *severity = lost_work ? SEVERITY_WARNING : SEVERITY_NOTE;
    else if (failure->is_question || signature->role == ROLE_DESTROY || (went_on && !lost_work))
        *severity = SEVERITY_NOTE;
    else
        *severity = inquiry_did_work(inquiry) ? SEVERITY_WARNING : SEVERITY_ERROR;
    return true;
}

struct finding *inquiry_report(struct inquiry *inquiry, enum finding_kind kind, enum severity severity) {
    return findings_add(inquiry->findings, kind, severity, inquiry->process);
}

struct finding *inquiry_find(const struct inquiry *inquiry, enum finding_kind kind) {
    for (size_t i = inquiry->first_finding; i < inquiry->findings->all.count; i++)
        if (inquiry->findings->all.items[i]->kind == kind)
            return inquiry->findings->all.items[i];
    return NULL;
}

bool inquiry_has(const struct inquiry *inquiry, enum finding_kind kind) {
    return inquiry_find(inquiry, kind) != NULL;
}

bool inquiry_has_error(const struct inquiry *inquiry) {
    for (size_t i = inquiry->first_finding; i < inquiry->findings->all.count; i++)
        if (inquiry->findings->all.items[i]->severity == SEVERITY_ERROR &&
            !inquiry->findings->all.items[i]->is_withdrawn)
            return true;
    return false;
}

void finding_cite(struct finding *finding, struct failure *failure) {
    finding_quote(finding, &failure->call);
    if (failure->inner.text)
        finding_evidence(finding, "  inside it: %s", failure->inner.text);
    if (failure->count > 1)
        finding_evidence(finding, "  %s failed in this way %s times", failure->function->name,
                         unit_count((int64_t)failure->count).text);
    failure->is_explained = true;
}

const char *inquiry_variable(const struct inquiry *inquiry, const char *name) {
    size_t position = 0;
    const struct note *initialisation = catalog_next(&inquiry->process->catalog, NOTE(initialisation), &position);
    return note_variable(initialisation ? initialisation : inquiry->process->identity, name);
}

const struct library *inquiry_library(const struct inquiry *inquiry, const char *stem) {
    for (size_t i = 0; i < inquiry->libraries.all.count; i++) {
        const struct library *library = inquiry->libraries.all.items[i];
        if (!library->failed && library->path && span_is(gpu_library_stem(library->name), stem))
            return library;
    }
    return NULL;
}

const struct device *inquiry_device(const struct inquiry *inquiry, int index) {
    const struct devices *devices = &inquiry->pass->result->devices;
    const struct device *found = NULL;
    for (size_t i = 0; i < devices->all.count; i++) {
        const struct device *device = devices->all.items[i];
        if (device->index < 0 || (index >= 0 && device->index != index))
            continue;
        if (found)
            return NULL;
        found = device;
    }
    return found;
}

const char *inquiry_hold(struct inquiry *inquiry, char *text) {
    char **slot = &inquiry->scratch[inquiry->next_scratch++ % COUNT_OF(inquiry->scratch)];
    free(*slot);
    return *slot = text;
}

const char *inquiry_device_name(struct inquiry *inquiry, int index) {
    const struct device *device = inquiry_device(inquiry, index);
    if (device && device->name)
        return inquiry_hold(inquiry, string_format("device %d (%s)", device->index, device->name));
    return index >= 0 ? inquiry_hold(inquiry, string_format("device %d", index)) : "the device";
}

const char *inquiry_kernel_name(struct inquiry *inquiry, int64_t kernel) {
    return inquiry_symbol_name(inquiry, catalog_kernel(&inquiry->process->catalog, kernel));
}

const char *inquiry_symbol_name(struct inquiry *inquiry, const char *mangled) {
    char *full = mangled ? name_demangle(mangled) : NULL;
    const char *name = full ? inquiry_hold(inquiry, name_shorten(full, KERNEL_NAME_WIDTH)) : NULL;
    free(full);
    return name;
}

const struct site *inquiry_last_host_site(const struct inquiry *inquiry) {
    return inquiry->host_site && inquiry->host_ns >= inquiry->last_work_ns
               ? stack_site(sites_stack(&inquiry->process->catalog, inquiry->host_site))
               : NULL;
}

static const struct stack *stack_that_launches_most(const struct lines *lines) {
    const struct stack_cost *most = NULL;
    for (size_t i = 0; i < lines->all.count; i++)
        if (lines->all.items[i]->stack && (!most || lines->all.items[i]->cost.launches > most->cost.launches))
            most = lines->all.items[i];
    return most ? most->stack : NULL;
}

const char *inquiry_advice(const struct inquiry *inquiry, const struct stack *stack, enum advice advice) {
    return framework_advice(framework_of_process(inquiry->process),
                            stack ? stack : stack_that_launches_most(&inquiry->pass->analysis->lines), advice);
}

void inquiry_advise(const struct inquiry *inquiry, struct finding *finding, enum advice advice) {
    const char *text = inquiry_advice(inquiry, NULL, advice);
    if (text)
        finding_advice(finding, "%s", text);
}
