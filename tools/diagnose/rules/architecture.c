/* arch-unsupported: a library has no code for the device. */
#include "common/gpu_library.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/versions.h"

struct state {
    uint64_t current_devices; /* a bit for each of the first 64 that was some call's current device */
    unsigned families;        /* a bit for each that was called */
};

enum verdict {
    VERDICT_FINE,
    VERDICT_DEVICE_TOO_NEW,
    VERDICT_DROPPED_BY_CUDA,
    VERDICT_DROPPED_BY_CUDNN,
};

struct mismatch {
    enum verdict verdict;
    const struct device *device;
    const struct architecture *architecture;
    const struct library *library;
    struct cuda_range cuda;
};

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    (void)inquiry;
    if (call_traits(call) & TRAIT_BOOKKEEPING)
        return;
    state->families |= 1U << call->function->signature->family;
    if (call->device >= 0 && call->device < 64)
        state->current_devices |= (uint64_t)1 << call->device;
}

static struct mismatch compare(const struct inquiry *inquiry, const struct device *device,
                               const struct library *library) {
    struct mismatch result = {VERDICT_FINE, device, architecture_of(device->major, device->minor), library,
                              cuda_of_library(library)};
    bool is_cudnn = span_is(gpu_library_stem(library->name), "libcudnn");
    int64_t reported = is_cudnn                                              ? inquiry->cudnn_cuda
                       : gpu_library_family(library->name) == FAMILY_RUNTIME ? inquiry->runtime_cuda
                                                                             : -1;
    if (reported >= result.cuda.first && reported <= result.cuda.last)
        result.cuda = (struct cuda_range){reported, reported};
    int64_t cudnn = is_cudnn ? version_number(library_version(library)) : -1;
    const struct architecture *architecture = result.architecture;
    if (!architecture || result.cuda.first > newest_known_cuda || cudnn > newest_known_cudnn)
        return result;
    if (result.cuda.first && result.cuda.last < architecture->first_cuda)
        result.verdict = VERDICT_DEVICE_TOO_NEW;
    else if (architecture->last_cuda && result.cuda.first > architecture->last_cuda)
        result.verdict = VERDICT_DROPPED_BY_CUDA;
    else if (architecture->dropped_cudnn && cudnn >= architecture->dropped_cudnn)
        result.verdict = VERDICT_DROPPED_BY_CUDNN;
    return result;
}

/* A thread that never chose a device has the first. */
static bool is_in_use(const struct state *state, const struct device *device) {
    return device->index >= 0 && device->index < 64 &&
           (device->is_used || (state->current_devices ? state->current_devices : 1) >> device->index & 1);
}

static struct mismatch find_mismatch(const struct state *state, const struct inquiry *inquiry) {
    static const char *const stems[] = {"libcudnn", "libcublas", "libcublasLt", "libcudart"};
    const struct devices *devices = &inquiry->pass->result->devices;
    for (size_t i = 0; i < COUNT_OF(stems); i++) {
        const struct library *library = inquiry_library(inquiry, stems[i]);
        for (size_t j = 0;
             library && state->families >> gpu_library_family(library->name) & 1 && j < devices->all.count; j++) {
            struct mismatch mismatch = compare(inquiry, devices->all.items[j], library);
            if (mismatch.verdict && is_in_use(state, mismatch.device))
                return mismatch;
        }
    }
    return (struct mismatch){0};
}

static void describe_mismatch(struct finding *finding, const struct mismatch *mismatch, const char *outcome) {
    const struct architecture *architecture = mismatch->architecture;
    const char *card = or_unknown(mismatch->device->name), *library = mismatch->library->name;
    const char *version = or_unknown(library_version(mismatch->library));
    struct word built_for = cuda_range_name(mismatch->cuda);
    finding_evidence(finding, "Device %d, %s, is a %s card with compute capability %d.%d.", mismatch->device->index,
                     card, architecture->name, (int)mismatch->device->major, (int)mismatch->device->minor);
    finding_evidence(finding, "%s is version %s, built for %s.", mismatch->library->path, version, built_for.text);
    if (mismatch->verdict == VERDICT_DEVICE_TOO_NEW) {
        struct word first = unit_cuda_version(architecture->first_cuda);
        finding_title(finding, "The %s is newer than the %s that %s was built for%s.", card, built_for.text, library,
                      outcome);
        finding_evidence(finding, "%s needs CUDA %s or later.", architecture->name, first.text);
        finding_advice(finding, "Use CUDA %s or later, with cuDNN and the framework built for it.", first.text);
    } else if (mismatch->verdict == VERDICT_DROPPED_BY_CUDA) {
        struct word last = cuda_range_name((struct cuda_range){architecture->last_cuda, architecture->last_cuda});
        finding_title(finding, "The %s is too old for the %s that %s was built for%s.", card, built_for.text, library,
                      outcome);
        finding_evidence(finding, "The last toolkit for this %s card is %s.", architecture->name, last.text);
        finding_advice(finding, "Use builds of the framework and its libraries for %s or earlier.", last.text);
    } else {
        int major = (int)(architecture->dropped_cudnn / 1000000),
            minor = (int)(architecture->dropped_cudnn / 1000 % 1000);
        finding_title(finding, "The %s is too old for cuDNN %s%s.", card, version, outcome);
        finding_evidence(finding, "cuDNN %d.%d and later do not support %s.", major, minor, architecture->name);
        finding_advice(finding, "Use an earlier cuDNN:");
        finding_command(finding, "pip install 'nvidia-cudnn-cu%d<%d.%d'", architecture->last_cuda < 12000 ? 11 : 12,
                        major, minor);
    }
}

static void describe_status(struct inquiry *inquiry, struct finding *finding, const struct failure *failure) {
    const struct device *device = inquiry_device(inquiry, failure->call.device);
    finding_title(finding, "The code that %s needs was not compiled for %s.", failure->function->name,
                  inquiry_device_name(inquiry, failure->call.device));
    finding_advice(finding, "Install a build for this GPU, or compile with its architecture among the targets%s",
                   device && device->major >= 0 ? ":" : ".");
    if (!device || device->major < 0)
        return;
    int major = (int)device->major, minor = (int)device->minor;
    finding_evidence(finding, "The device has compute capability %d.%d (sm_%d%d).", major, minor, major, minor);
    const char *variable = inquiry_advice(inquiry, NULL, ADVICE_ARCHITECTURES_VARIABLE);
    if (variable)
        finding_command(finding, "export %s=%d.%d CUDAARCHS=%d%d", variable, major, minor, major, minor);
    else
        finding_command(finding, "export CUDAARCHS=%d%d", major, minor);
}

/* "torch" for ".../site-packages/torch/lib/libtorch_cuda.so". Empty outside Python's packages. */
static struct span package_of_path(const char *path) {
    const char *folder = strstr(path, "-packages/");
    struct span rest = span_of(folder ? folder + strlen("-packages/") : ""), name = span_cut(&rest, '/');
    return span_cut(&name, '.');
}

static void describe_code(struct inquiry *inquiry, struct finding *finding, const struct failure *failure,
                          bool in_title) {
    const char *architectures = note_text(failure->code_note, FIELD(failure, architectures));
    const char *file = note_text(failure->code_note, FIELD(failure, code_file));
    if (!architectures)
        return;
    file = !file ? "The module" : *file ? file : inquiry->process->program;
    struct span package = package_of_path(file);
    finding_evidence(finding, "%s has code for: %s.", file, architectures);
    if (package.length)
        finding_evidence(finding, "It came with the Python package %.*s.", (int)package.length, package.text);
    if (in_title)
        finding_title(finding, "%s%s%.*s%s has no code for %s, only for %s.", path_base(file),
                      package.length ? ", of the package " : "", (int)package.length, package.text,
                      package.length ? "," : "", inquiry_device_name(inquiry, failure->call.device), architectures);
}

/* Libraries try several images or engines, so only a refusal that the program did not get past counts. */
static struct failure *find_fatal(const struct inquiry *inquiry, unsigned symptoms) {
    for (size_t i = 0; i < inquiry->failures.all.count; i++) {
        struct failure *failure = inquiry->failures.all.items[i];
        bool is_try = failure->is_question || !(failure->function->signature->traits & TRAITS_DEVICE_WORK);
        if (failure->symptoms & symptoms && !failure->is_explained &&
            !(is_try && (failure->succeeded_later || inquiry_worked_after(inquiry, failure->last_ns))))
            return failure;
    }
    return NULL;
}

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    (void)run_state;
    struct mismatch mismatch = find_mismatch(state, inquiry);
    struct failure *failure =
        find_fatal(inquiry, SYMPTOM_NO_CODE | (mismatch.verdict ? SYMPTOM_VAGUE | SYMPTOM_DECLINED : 0));
    if (!mismatch.verdict && !failure)
        return;
    bool crashed = inquiry_own_crash(inquiry) && !inquiry->crash_is_explained;
    struct finding *finding =
        inquiry_report(inquiry, FINDING_ARCH_UNSUPPORTED, failure || crashed ? SEVERITY_ERROR : SEVERITY_WARNING);
    if (mismatch.verdict)
        describe_mismatch(finding, &mismatch,
                          failure   ? ", which is likely why a call failed"
                          : crashed ? ", which is likely why the program crashed"
                                    : "");
    else
        describe_status(inquiry, finding, failure);
    if (failure) {
        describe_code(inquiry, finding, failure, !mismatch.verdict);
        finding_cite(finding, failure);
        failures_explain(&inquiry->failures, SYMPTOM_NO_CODE | SYMPTOM_VAGUE, failure->first_ns);
    }
    inquiry->crash_is_explained = true;
}

const struct rule architecture_rule = {
    .state_size = sizeof(struct state), .repeats = NO_REPEATS, .call = take_call, .conclude = conclude};
