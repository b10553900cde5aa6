/* driver-missing, driver-stub, driver-mismatch and driver-too-old. One status can mean any of several. */
#include "common/gpu_library.h"
#include "tools/diagnose/loads.h"
#include "tools/diagnose/packages.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/shell.h"
#include "tools/diagnose/static_runtime.h"
#include "tools/diagnose/versions.h"

enum {
    CONSEQUENCES = SYMPTOM_INSUFFICIENT_DRIVER | SYMPTOM_STUB | SYMPTOM_DRIVER_MISMATCH | SYMPTOM_VAGUE |
                   SYMPTOM_NOT_INITIALISED | SYMPTOM_NO_DEVICE,
};

static bool lies_in(const struct library *library, const char *folder) {
    return library && (strstr(library->path, folder) || (library->opened && strstr(library->opened, folder)));
}

static void describe_driver(struct inquiry *inquiry, struct finding *finding, const struct library *driver) {
    const char *kernel = note_text(inquiry->process->identity, FIELD(process, kernel_driver));
    if (driver)
        finding_evidence(finding, "libcuda is %s, loaded %s.", driver->path, library_route(inquiry, driver));
    if (inquiry->driver_cuda > 0)
        finding_evidence(finding, "It supports CUDA up to %s.", unit_cuda_version(inquiry->driver_cuda).text);
    if (kernel)
        finding_evidence(finding, "The kernel's NVIDIA module is version %s.", kernel);
}

/* With no working driver, nothing that fails afterwards is news. */
static struct finding *report(struct inquiry *inquiry, enum finding_kind kind, struct failure *failure) {
    struct finding *finding = inquiry_report(inquiry, kind, SEVERITY_ERROR);
    if (failure)
        finding_cite(finding, failure);
    for (size_t i = 0; i < inquiry->failures.all.count; i++)
        inquiry->failures.all.items[i]->is_explained |=
            inquiry->failures.all.items[i]->symptoms & CONSEQUENCES ||
            inquiry->failures.all.items[i]->function->signature->family <= FAMILY_RUNTIME;
    return finding;
}

static void advise_other_driver(struct inquiry *inquiry, struct finding *finding, const struct library *driver) {
    const char *opened = driver->opened ? driver->opened : driver->path;
    if (variable_lists(inquiry, "LD_LIBRARY_PATH", folder_of(inquiry, opened))) {
        finding_advice(finding, "Take its folder out of LD_LIBRARY_PATH, so that the machine's own driver is found:");
        command_remove_folder(inquiry, finding, folder_of(inquiry, opened));
    } else {
        finding_advice(finding,
                       "Take %s out of the RPATH or /etc/ld.so.conf.d, or remove %s, so that the machine's "
                       "own driver is found.",
                       folder_of(inquiry, opened), opened);
    }
}

static const struct library *failed_driver_load(const struct inquiry *inquiry) {
    const struct library *found = NULL;
    for (size_t i = 0; i < inquiry->libraries.all.count; i++) {
        const struct library *library = inquiry->libraries.all.items[i];
        if (library->failed && (library->missing || library->search.count) &&
            span_is(gpu_library_stem(load_wanted(library)), "libcuda") &&
            (!found || !*soname_suffix(load_wanted(found))))
            found = library;
    }
    return found;
}

/* A compat library is no driver on its own. Any other copy makes this a matter of the search path. */
static bool driver_lies_elsewhere(const struct library *failed) {
    for (size_t i = 0; failed && i < failed->copies.count; i++) {
        const char *copy = failed->copies.items[i];
        if (!strstr(copy, "/compat/") && !strstr(copy, "/stubs/") &&
            (!span_starts(span_of(copy), "other ") || !*soname_suffix(load_wanted(failed))))
            return true;
    }
    return false;
}

/* Some libraries look for the driver as soon as they are loaded. That is not what stopped a program that lacks one. */
static bool failed_for_another_library(const struct inquiry *inquiry) {
    for (size_t i = 0; inquiry_process_failed(inquiry) && i < inquiry->libraries.all.count; i++) {
        const struct library *library = inquiry->libraries.all.items[i];
        const struct package *package = package_of(library->name);
        if (library->failed && !library->uses && !span_is(gpu_library_stem(load_wanted(library)), "libcuda") &&
            !(package && package->is_optional) && !load_was_answered(inquiry, library))
            return true;
    }
    return false;
}

static void examine_absence(struct inquiry *inquiry) {
    const struct library *failed = failed_driver_load(inquiry);
    struct failure *failure = failures_find(&inquiry->failures, SYMPTOM_INSUFFICIENT_DRIVER);
    if ((!failed && !failure) || inquiry_did_work(inquiry))
        return;
    if (driver_lies_elsewhere(failed)) {
        failures_explain(&inquiry->failures, CONSEQUENCES, EVER);
        return;
    }
    const char *kernel = note_text(inquiry->process->identity, FIELD(process, kernel_driver));
    struct finding *finding = report(inquiry, FINDING_DRIVER_MISSING, failure);
    finding_title(finding, "The NVIDIA driver's library, libcuda.so.1, is not there, so no GPU can be used.");
    if (!failure && failed_for_another_library(inquiry))
        finding->severity = SEVERITY_WARNING;
    if (failure)
        finding_evidence(finding, "That status speaks of an old driver, but the runtime found none at all.");
    if (failed) {
        load_describe_request(finding, failed);
        load_describe_search(finding, failed);
    }
    if (kernel) {
        finding_evidence(finding, "The kernel has NVIDIA's module %s, so only the library is missing.", kernel);
        finding_advice(finding,
                       "Start the container with the GPU (docker run --gpus all, apptainer --nv), or install "
                       "the libraries of driver %s. This shows whether they are there:",
                       kernel);
    } else {
        finding_evidence(finding, "No NVIDIA kernel module was visible either.");
        finding_advice(finding, "Install the NVIDIA driver, which CUDA's toolkit and wheels do not include. Start a "
                                "container with --gpus all, and on a cluster ask for a GPU node. Then this must work:");
    }
    finding_command(finding, "nvidia-smi");
}

static bool examine_stub(struct inquiry *inquiry, const struct library *driver) {
    struct failure *failure = failures_find(&inquiry->failures, SYMPTOM_STUB);
    bool is_certain = failure || lies_in(driver, "/stubs/") ||
                      status_meaning_of_driver(
                          note_number(catalog_last(&inquiry->process->catalog, NOTE(driver)), FIELD(driver, status), 0))
                              ->symptoms &
                          SYMPTOM_STUB;
    if (!failure && driver && inquiry->driver_cuda <= 0 && (is_certain || inquiry->driver_cuda == 0))
        failure = failures_find(&inquiry->failures, is_certain ? CONSEQUENCES : SYMPTOM_INSUFFICIENT_DRIVER);
    if (!failure && lies_in(driver, "/stubs/"))
        failure = failures_find(&inquiry->failures, SYMPTOM_INSUFFICIENT_DRIVER);
    if (!failure)
        return false;
    struct finding *finding = report(inquiry, FINDING_DRIVER_STUB, failure);
    finding_title(finding, "The libcuda that was loaded is %sthe toolkit's stub, which is only for linking.",
                  is_certain ? "" : "likely ");
    describe_driver(inquiry, finding, driver);
    if (driver)
        advise_other_driver(inquiry, finding, driver);
    else
        finding_advice(finding, "Take the toolkit's stubs folder out of LD_LIBRARY_PATH and the program's RPATH.");
    return true;
}

static bool examine_mismatch(struct inquiry *inquiry, const struct library *driver) {
    struct failure *failure = failures_find(&inquiry->failures, SYMPTOM_DRIVER_MISMATCH);
    if (!failure)
        return false;
    const struct status_meaning *meaning =
        failure->meaning->symptoms & SYMPTOM_DRIVER_MISMATCH ? failure->meaning : failure->inner_meaning;
    struct finding *finding = report(inquiry, FINDING_DRIVER_MISMATCH, failure);
    finding_title(finding, "CUDA cannot start (status %d): %s.", meaning->driver_status,
                  or_unknown(meaning->explanation));
    describe_driver(inquiry, finding, driver);
    if (lies_in(driver, "/compat")) {
        finding_evidence(finding, "That is a forward-compatibility library, which hides the host's own.");
        advise_other_driver(inquiry, finding, driver);
    } else {
        finding_advice(finding, "After a driver update, reboot, so that the kernel loads the new module. In a "
                                "container, remove the image's own libcuda. These two versions must agree:");
        finding_command(finding, "cat /proc/driver/nvidia/version; ldconfig -v 2>/dev/null | grep libcuda.so");
    }
    return true;
}

/* The oldest CUDA that a library can have been built for, or 0. */
static int64_t cuda_needed_by(const struct inquiry *inquiry, const struct library *library) {
    int64_t cuda = library->failed || !library->path ? 0 : cuda_of_library(library).first;
    bool is_runtime = cuda && gpu_library_family(library->name) == FAMILY_RUNTIME;
    return is_runtime && inquiry->runtime_cuda > cuda ? inquiry->runtime_cuda : cuda;
}

/* Among the libraries of a family, or for FAMILY_NONE among all that can produce code or are called. */
static const struct library *most_demanding(const struct inquiry *inquiry, enum family family, int64_t *cuda) {
    const struct library *found = NULL;
    *cuda = 0;
    for (size_t i = 0; i < inquiry->libraries.all.count; i++) {
        const struct library *library = inquiry->libraries.all.items[i];
        bool counts = family ? gpu_library_family(library->name) == family
                             : name_matches(library->name, "libcudart*|libcudnn*|libcublas*|libnvrtc*|libnvJitLink*");
        if (counts && cuda_needed_by(inquiry, library) > *cuda) {
            *cuda = cuda_needed_by(inquiry, library);
            found = library;
        }
    }
    return found;
}

/* A library with a runtime of its own built in only says that it is not initialised. */
static struct failure *find_refused_library(const struct inquiry *inquiry) {
    struct failure *failure = failures_find(&inquiry->failures, SYMPTOM_VAGUE);
    int64_t cuda;
    return failure && !failure->inner.text && strstr(failure->status_name, "NOT_INITIALIZED") &&
                   inquiry->driver_cuda > 0 && most_demanding(inquiry, failure->function->signature->family, &cuda) &&
                   driver_refuses(inquiry->driver_cuda, cuda)
               ? failure
               : NULL;
}

static void advise_newer_driver(struct finding *finding, const char *needed, int64_t have) {
    finding_advice(finding,
                   "Update the NVIDIA driver%s%s%s, or use a build of the program for %s%s. To see the "
                   "driver's version:",
                   needed ? " to " : "", needed ? needed : "", needed ? " or later" : "",
                   have > 0 ? "CUDA " : "an older CUDA", have > 0 ? unit_cuda_version(have).text : "");
    finding_command(finding, "nvidia-smi");
}

static bool examine_age(struct inquiry *inquiry, const struct library *driver) {
    struct failure *failure = failures_find(&inquiry->failures, SYMPTOM_INSUFFICIENT_DRIVER);
    failure = failure ? failure : find_refused_library(inquiry);
    bool is_refused = failure != NULL;
    if (!failure && !(failure = failures_find(&inquiry->failures, SYMPTOM_NEEDS_NEWER_DRIVER)))
        return false;
    int64_t cuda, have = inquiry->driver_cuda;
    const struct library *demanding =
        most_demanding(inquiry, is_refused ? failure->function->signature->family : FAMILY_NONE, &cuda);
    struct finding *finding = is_refused ? report(inquiry, FINDING_DRIVER_TOO_OLD, failure)
                                         : inquiry_report(inquiry, FINDING_DRIVER_TOO_OLD,
                                                          inquiry_severity_of_trouble(inquiry, failure->last_ns));
    finding_cite(finding, failure);
    failures_explain(&inquiry->failures, SYMPTOM_NEEDS_NEWER_DRIVER, EVER);
    if (have > 0 && cuda > have)
        finding_title(finding, "The driver is too old: it supports CUDA %s, but %s is built for CUDA %s.",
                      unit_cuda_version(have).text, demanding->name, unit_cuda_version(cuda).text);
    else
        finding_title(finding, "The driver is %stoo old for the CUDA that the program was built with.",
                      have > 0 ? "" : "likely ");
    if (!is_refused && failure->meaning->explanation)
        finding_evidence(finding, "%s", failure->meaning->explanation);
    describe_driver(inquiry, finding, driver);
    if (demanding)
        finding_evidence(finding, "%s needs CUDA %s or later.", demanding->path, unit_cuda_version(cuda).text);
    const char *needed = cuda <= have ? NULL : is_refused ? driver_minimum_for(cuda) : driver_matching(cuda);
    advise_newer_driver(finding, needed, have);
    return true;
}

static void examine_static_runtime(const struct static_runtime *runtime, struct inquiry *inquiry,
                                   const struct library *driver) {
    struct refusal refusal = static_runtime_refusal(runtime, inquiry);
    if (!refusal.call)
        return;
    struct finding *finding =
        inquiry_report(inquiry, FINDING_DRIVER_TOO_OLD, inquiry_severity_of_trouble(inquiry, refusal.call->start_ns));
    finding_title(finding, "The driver is %stoo old: it supports CUDA %s, but the program needs CUDA %s or later.",
                  refusal.is_certain ? "" : "likely ", unit_cuda_version(inquiry->driver_cuda).text,
                  unit_cuda_version(refusal.cuda).text);
    finding_quote(finding, refusal.call);
    for (size_t i = 0; i < inquiry->failures.all.count; i++)
        inquiry->failures.all.items[i]->is_explained |=
            inquiry->failures.all.items[i]->function->traits & TRAIT_LOOKS_UP;
    finding_evidence(finding, "The program asked what the driver has, and never initialised it. So does a runtime that "
                              "is linked statically, as by nvcc's default, when it returns status 35.");
    describe_driver(inquiry, finding, driver);
    advise_newer_driver(finding, driver_minimum_for(refusal.cuda), inquiry->driver_cuda);
}

static void take_call(void *runtime, struct inquiry *inquiry, const struct call *call) {
    if (call_traits(call) & TRAITS_OF_A_START)
        static_runtime_add_call(runtime, inquiry, call);
}

static void examine(const struct static_runtime *runtime, struct inquiry *inquiry) {
    const struct library *driver = inquiry_library(inquiry, "libcuda");
    if (examine_stub(inquiry, driver) || examine_mismatch(inquiry, driver))
        return;
    if (!driver && inquiry->driver_cuda <= 0)
        examine_absence(inquiry);
    if (!examine_age(inquiry, driver))
        examine_static_runtime(runtime, inquiry, driver);
}

static void conclude(void *runtime, struct inquiry *inquiry, void *run_state) {
    (void)run_state;
    examine(runtime, inquiry);
    static_runtime_free(runtime);
}

const struct rule driver_rule = {
    .state_size = sizeof(struct static_runtime), .repeats = NO_REPEATS, .call = take_call, .conclude = conclude};
