/* library-not-on-path, library-version-missing and library-missing. One finding of each kind lists all its files. */
#include "common/gpu_library.h"
#include "tools/diagnose/loads.h"
#include "tools/diagnose/packages.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/shell.h"
#include "tools/diagnose/versions.h"

enum {
    MAX_OTHER_VERSIONS = 8,
    MAX_LIBRARIES = 32,
};

typedef void repairer(struct inquiry *inquiry, struct finding *finding, const struct library *failed, const char *copy);

static void add_to_path(struct inquiry *inquiry, struct finding *finding, const struct library *failed,
                        const char *copy) {
    const char *wanted = load_wanted(failed), *folder = folder_of(inquiry, copy);
    if (strchr(wanted, '/')) {
        finding_advice(finding, "Give the program the file's real path, or link it to where the program looks:");
        finding_command(finding, "mkdir -p %s && ln -sf %s %s", shell_word(inquiry, folder_of(inquiry, wanted)),
                        shell_word(inquiry, absolute_path(inquiry, copy)),
                        shell_word(inquiry, absolute_path(inquiry, wanted)));
        return;
    }
    if (variable_lists(inquiry, "LD_LIBRARY_PATH", folder) && !load_copy(failed, "invalid"))
        finding_evidence(finding, "LD_LIBRARY_PATH has that folder, but the loader reads the variable only at start.");
    finding_advice(finding, "Add the folder to the loader's path before the program starts:");
    command_prepend(inquiry, finding, "LD_LIBRARY_PATH", folder);
    /* A part of cuDNN looks for the other parts only beside itself. */
    const struct library *cudnn =
        span_starts(span_of(wanted), "libcudnn_") ? inquiry_library(inquiry, "libcudnn") : NULL;
    if (cudnn)
        command_prepend(inquiry, finding, "LD_LIBRARY_PATH", folder_of(inquiry, cudnn->path));
}

static void refresh_cache(struct inquiry *inquiry, struct finding *finding, const struct library *failed,
                          const char *copy) {
    (void)inquiry, (void)failed, (void)copy;
    finding_advice(finding, "Rebuild the loader's cache:");
    finding_command(finding, "sudo ldconfig");
}

static bool was_searched(struct inquiry *inquiry, const struct library *failed, const char *copy) {
    char *folder = string_copy(folder_of(inquiry, copy));
    bool found = false;
    for (size_t i = 0; !found && i < failed->search.count; i++) {
        const char *space = strchr(failed->search.items[i], ' ');
        found = space && strcmp(absolute_path(inquiry, space + 1), folder) == 0;
    }
    free(folder);
    return found;
}

static void add_to_path_if_needed(struct inquiry *inquiry, struct finding *finding, const struct library *failed,
                                  const char *copy) {
    if (!was_searched(inquiry, failed, copy) && !strchr(load_wanted(failed), '/'))
        add_to_path(inquiry, finding, failed, copy);
}

static void make_link(struct inquiry *inquiry, struct finding *finding, const struct library *failed,
                      const char *copy) {
    char *link = string_format("%s/%s", folder_of(inquiry, copy), path_base(load_wanted(failed)));
    finding_advice(finding, "Make the link, with sudo if the folder is not yours:");
    finding_command(finding, "ln -sf %s %s", shell_word(inquiry, absolute_path(inquiry, copy)),
                    shell_word(inquiry, link));
    free(link);
    add_to_path_if_needed(inquiry, finding, failed, copy);
}

static void make_readable(struct inquiry *inquiry, struct finding *finding, const struct library *failed,
                          const char *copy) {
    finding_advice(finding, "Make it readable, with sudo if it is not yours:");
    finding_command(finding, "chmod a+r %s", shell_word(inquiry, absolute_path(inquiry, copy)));
    add_to_path_if_needed(inquiry, finding, failed, copy);
}

static void replace(struct inquiry *inquiry, struct finding *finding, const struct library *failed, const char *copy) {
    finding_advice(finding, "Remove %s, which is of no use.", copy);
    advise_install(inquiry, finding, load_wanted(failed));
}

/* The states of a copy that has the wanted name or soname. The first that is found decides the fix. */
static const struct obstacle {
    const char *state, *words;
    repairer *repair;
} obstacles[] = {
    {"usable", "exists, but the loader does not look in that folder", add_to_path},
    {"uncached", "is in a folder of /etc/ld.so.conf, but /etc/ld.so.cache is stale and lacks it", refresh_cache},
    {"unlinked", "is the right library, but no working link gives it the name that is asked for", make_link},
    {"unreadable", "exists, but this user has no permission to read it", make_readable},
    {"dangling", "is a dangling symbolic link: the file that it points to is gone", replace},
    {"architecture", "was built for another processor architecture", replace},
    {"invalid", "is not a shared library: it may be empty, cut short, or a link that was copied as text", replace},
};

static const struct obstacle *obstacle_of(const struct library *failed) {
    for (size_t i = 0; i < COUNT_OF(obstacles); i++)
        if (load_copy(failed, obstacles[i].state))
            return &obstacles[i];
    return NULL;
}

static void explain_obstacle(struct inquiry *inquiry, struct finding *finding, const struct library *failed) {
    const struct obstacle *first = obstacle_of(failed);
    const char *copy = load_copy(failed, first->state);
    for (const struct obstacle *each = first + (finding->title == NULL); each < obstacles + COUNT_OF(obstacles); each++)
        if (load_copy(failed, each->state) && (each == first || each->repair != make_link))
            finding_evidence(finding, "%s %s.", load_copy(failed, each->state), each->words);
    if (!finding->title)
        finding_title(finding, "%s cannot be loaded: %s %s", path_base(load_wanted(failed)), copy, first->words);
    first->repair(inquiry, finding, failed, copy);
}

/* " (from CUDA 9.0)", or nothing. */
static const char *origin_of(struct inquiry *inquiry, const char *file) {
    struct cuda_range range = cuda_of_soname(file);
    bool is_cudnn = gpu_library_family(file) == FAMILY_CUDNN;
    if (!range.first)
        return "";
    return inquiry_hold(inquiry, string_format(" (%s %s)", is_cudnn ? "for" : "from", cuda_range_name(range).text));
}

/* Of the files of one library in one folder, that with the shortest version is the one named by its soname. */
static bool is_worth_listing(const struct library *failed, size_t index) {
    const char *copy = failed->copies.items[index];
    if (!span_starts(span_of(copy), "other "))
        return false;
    for (size_t i = 0; i < failed->copies.count; i++) {
        const char *other = failed->copies.items[i];
        bool is_its_link = *soname_suffix(other) && span_starts(span_of(copy), other) && copy[strlen(other)] == '.';
        if (i != index && (*soname_suffix(copy) ? is_its_link : span_starts(span_of(other), copy)))
            return false;
    }
    return true;
}

static int64_t distance(const char *wanted, const char *copy) {
    return *soname_suffix(wanted) ? llabs(cuda_of_soname(wanted).first - cuda_of_soname(copy).first) : 0;
}

static void explain_other_version(struct inquiry *inquiry, struct finding *finding, const struct library *failed) {
    const char *wanted = path_base(load_wanted(failed)), *nearest = NULL;
    const char *user = failed->needed_by ? failed->needed_by : failed->requested_by;
    for (size_t i = 0, listed = 0; i < failed->copies.count; i++) {
        const char *copy = is_worth_listing(failed, i) ? failed->copies.items[i] + strlen("other ") : NULL;
        if (copy && ++listed <= MAX_OTHER_VERSIONS)
            finding_evidence(finding, "Installed instead: %s%s", copy, origin_of(inquiry, copy));
        if (copy && (!nearest || distance(wanted, copy) < distance(wanted, nearest)))
            nearest = copy;
    }
    nearest = nearest ? nearest : load_copy(failed, "other");
    user = user ? path_base(user) : "the program";
    if (!finding->title)
        finding_title(finding, "%s needs %s%s, but what is installed is %s%s", user, wanted, origin_of(inquiry, wanted),
                      path_base(nearest), origin_of(inquiry, nearest));
    if (!*soname_suffix(wanted)) {
        finding_evidence(finding, "The name without a version is a link that only development packages install.");
        make_link(inquiry, finding, failed, nearest);
        return;
    }
    advise_install(inquiry, finding, wanted);
    finding_advice(finding,
                   "Or use a build of %s for the version that you have. A link from one name to the other "
                   "does not work, since the releases are not compatible.",
                   user);
}

static void explain_absence(struct inquiry *inquiry, struct finding *finding, const struct library *failed) {
    const char *wanted = path_base(load_wanted(failed));
    const struct package *package = package_of(wanted);
    if (!finding->title)
        finding_title(finding, "%s%s%s is not installed in any of the usual places", wanted,
                      package ? ", a part of " : "",
                      package ? inquiry_hold(inquiry, string_format("%s,", package->product)) : "");
    if (load_copy(failed, "stub"))
        finding_evidence(finding, "%s is only a stub to link against.", load_copy(failed, "stub"));
    bool is_part = span_starts(gpu_library_stem(wanted), "libcudnn_");
    if (!is_part || !advise_reinstall(inquiry, finding, inquiry_library(inquiry, "libcudnn")))
        advise_install(inquiry, finding, wanted);
}

static enum finding_kind kind_of(const struct library *failed) {
    return obstacle_of(failed)          ? FINDING_LIBRARY_NOT_ON_PATH
           : load_copy(failed, "other") ? FINDING_LIBRARY_VERSION_MISSING
                                        : FINDING_LIBRARY_MISSING;
}

static bool is_unmet(const struct inquiry *inquiry, const struct library *library) {
    return library->failed && !library->uses && (library->missing || library->search.count) &&
           !load_lacked_symbol(library) && !load_was_answered(inquiry, library);
}

/* Programs try several names for one library. The try that came closest speaks for all, and then the plainest name. */
static bool speaks_for_its_library(const struct inquiry *inquiry, size_t index) {
    const struct library *failed = inquiry->libraries.all.items[index];
    for (size_t i = 0; i < inquiry->libraries.all.count; i++) {
        const struct library *other = inquiry->libraries.all.items[i];
        if (i == index || !span_equals(gpu_library_stem(load_wanted(other)), gpu_library_stem(load_wanted(failed))) ||
            !is_unmet(inquiry, other))
            continue;
        /* A name with no version wraps round, and comes last. */
        size_t own = strlen(soname_suffix(load_wanted(failed))) - 1,
               its = strlen(soname_suffix(load_wanted(other))) - 1;
        if (kind_of(other) != kind_of(failed) ? kind_of(other) < kind_of(failed) : its != own ? its < own : i < index)
            return false;
    }
    return true;
}

static bool went_on_after(const struct inquiry *inquiry, const struct library *failed) {
    for (size_t i = 0; i < inquiry->libraries.all.count; i++)
        if (!inquiry->libraries.all.items[i]->failed && inquiry->libraries.all.items[i]->time_ns > failed->time_ns)
            return true;
    return inquiry->last_call_ns > failed->time_ns;
}

/* CuPy tries the modules that need cuTENSOR or NCCL, and goes on. PyTorch cannot be imported without its NCCL. */
static bool is_optional(const struct inquiry *inquiry, const struct library *failed) {
    const struct package *asked = package_of(failed->name), *lacking = package_of(load_wanted(failed));
    if (asked)
        return asked->is_optional;
    return lacking && lacking->is_optional && (strstr(failed->name, "cupy") || went_on_after(inquiry, failed));
}

/* Frameworks look for these as they are imported, whether or not the program needs them. */
static bool is_routinely_probed(const struct library *failed) {
    const char *asker = failed->requested_by ? failed->requested_by : "";
    return span_matches(gpu_library_stem(load_wanted(failed)), "libnvidia-ml|libcutensor*|libnvinfer*") ||
           strstr(failed->name, "cupy") || strstr(asker, "cupy");
}

/* The framework that finds no GPU without this library, if nothing else kept the program from one. Or NULL. */
static const struct framework *framework_blinded_by(const struct inquiry *inquiry, const struct library *failed) {
    const struct framework *framework = framework_of_process(inquiry->process);
    return framework && framework->needs_nvml && span_is(gpu_library_stem(load_wanted(failed)), "libnvidia-ml") &&
                   !inquiry_did_work(inquiry) && inquiry_library(inquiry, "libcuda") &&
                   inquiry->pass->result->counts.calls && !inquiry->failures.all.count
               ? framework
               : NULL;
}

/* A library that programs do without is to blame only where the run failed right then, and nothing else explains it. */
static bool judge(const struct inquiry *inquiry, const struct library *failed, bool had_error,
                  enum severity *severity) {
    *severity = load_severity(inquiry, failed);
    if (span_is(gpu_library_stem(load_wanted(failed)), "libcuda"))
        return !inquiry_has(inquiry, FINDING_DRIVER_MISSING);
    if (!had_error && framework_blinded_by(inquiry, failed)) {
        *severity = SEVERITY_ERROR;
        return true;
    }
    if (!is_optional(inquiry, failed) ||
        (gpu_library_family(failed->name) == FAMILY_CUDNN && inquiry_process_failed(inquiry)))
        return true;
    if ((!inquiry_process_failed(inquiry) && inquiry->pass->result->counts.calls) || went_on_after(inquiry, failed) ||
        (is_routinely_probed(failed) && strstr(path_base(inquiry->process->program), "python")))
        *severity = SEVERITY_NOTE;
    return !had_error && (*severity == SEVERITY_ERROR || obstacle_of(failed) || !inquiry_did_work(inquiry));
}

/* These frameworks install all that they need with one extra. */
static void advise_framework(struct finding *finding, const struct library *failed) {
    static const char *const extras[][2] = {{"/tensorflow/", "tensorflow[and-cuda]"},
                                            {"/jax_plugins/xla_cuda12/", "jax[cuda12]"},
                                            {"/jax_plugins/xla_cuda13/", "jax[cuda13]"}};
    for (size_t i = 0; failed->requested_by && i < COUNT_OF(extras); i++) {
        if (strstr(failed->requested_by, extras[i][0])) {
            finding_advice(finding, "Install the framework together with its CUDA libraries:");
            finding_command(finding, "pip install '%s'", extras[i][1]);
        }
    }
}

/* Otherwise the user learns of it only after installing each library in turn. */
static void warn_of_missing_driver(const struct inquiry *inquiry, struct finding *finding) {
    if (!note_text(inquiry->process->identity, FIELD(process, kernel_driver)) && !inquiry_library(inquiry, "libcuda") &&
        !inquiry_has(inquiry, FINDING_DRIVER_MISSING))
        finding_evidence(finding, "The kernel shows no NVIDIA driver either, so that is likely the next thing to be "
                                  "missed. `gputrace doctor` checks it.");
}

static void report_kind(struct inquiry *inquiry, enum finding_kind kind, bool optional, bool had_error) {
    struct finding *finding = NULL;
    const struct library *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < inquiry->libraries.all.count && count < MAX_LIBRARIES; i++) {
        const struct library *failed = inquiry->libraries.all.items[i];
        enum severity severity;
        if (!failed->failed || kind_of(failed) != kind || is_optional(inquiry, failed) != optional ||
            !is_unmet(inquiry, failed) || !judge(inquiry, failed, had_error, &severity) ||
            !speaks_for_its_library(inquiry, i))
            continue;
        if (!count++) {
            finding = inquiry_report(inquiry, kind, severity);
            first = failed;
            if (!optional && kind != FINDING_LIBRARY_NOT_ON_PATH)
                advise_framework(finding, failed);
        }
        finding->severity = severity > finding->severity ? severity : finding->severity;
        load_describe_request(finding, failed);
        (kind == FINDING_LIBRARY_NOT_ON_PATH ? explain_obstacle
         : kind == FINDING_LIBRARY_MISSING   ? explain_absence
                                             : explain_other_version)(inquiry, finding, failed);
    }
    if (!finding)
        return;
    if (framework_blinded_by(inquiry, first))
        finding_evidence(finding, "%s needs it to see a GPU, and without it uses the CPU or fails to start.",
                         framework_blinded_by(inquiry, first)->name);
    load_describe_search(finding, first);
    if (finding->severity == SEVERITY_ERROR)
        warn_of_missing_driver(inquiry, finding);
    if (count > 1)
        finding_title(finding, "%s (likewise for %zu more)", finding->title, count - 1);
    finding_title(finding, "%s.", finding->title);
    if (finding->severity == SEVERITY_NOTE)
        finding_evidence(finding, "The program went on without it.");
    else
        failures_explain(&inquiry->failures, SYMPTOM_PART_MISSING | SYMPTOM_VAGUE, first->time_ns - SECOND);
    inquiry->crash_is_explained |= finding->severity == SEVERITY_ERROR;
}

static void report_all(struct inquiry *inquiry, bool optional) {
    bool had_error = inquiry_has_error(inquiry);
    report_kind(inquiry, FINDING_LIBRARY_NOT_ON_PATH, optional, had_error);
    report_kind(inquiry, FINDING_LIBRARY_VERSION_MISSING, optional, had_error);
    report_kind(inquiry, FINDING_LIBRARY_MISSING, optional, had_error);
}

static void conclude_required(void *state, struct inquiry *inquiry, void *run_state) {
    (void)state, (void)run_state;
    report_all(inquiry, false);
}

/* For the optional libraries. */
struct run_state {
    bool did_work;
    VECTOR(struct finding *) notes;
};

static void conclude_optional(void *state, struct inquiry *inquiry, void *run_state) {
    struct run_state *run = run_state;
    size_t first = inquiry->findings->all.count;
    (void)state;
    report_all(inquiry, true);
    run->did_work |= inquiry_did_work(inquiry);
    for (size_t i = first; i < inquiry->findings->all.count; i++) {
        struct finding *finding = inquiry->findings->all.items[i];
        if (finding->severity == SEVERITY_NOTE && finding->kind != FINDING_LIBRARY_NOT_ON_PATH)
            *VECTOR_PUSH(run->notes) = finding;
    }
}

/* A launcher imports the framework too, and leaves the work to its children. */
static void conclude_optional_run(void *run_state, const struct analysis *analysis, struct findings *findings) {
    struct run_state *run = run_state;
    (void)analysis, (void)findings;
    for (size_t i = 0; i < run->notes.count; i++)
        run->notes.items[i]->is_withdrawn |= run->did_work;
    free(run->notes.items);
}

const struct rule missing_library_rule = {.conclude = conclude_required};
const struct rule optional_library_rule = {
    .run_state_size = sizeof(struct run_state), .conclude = conclude_optional, .conclude_run = conclude_optional_run};
