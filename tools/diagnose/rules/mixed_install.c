/* mixed-install: the parts of one product come from different places or releases. */
#include "common/gpu_library.h"
#include "tools/diagnose/loads.h"
#include "tools/diagnose/packages.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/shell.h"
#include "tools/diagnose/versions.h"

enum {
    MAX_LIBRARIES = 256 /* pairing them is cubic */
};

static const struct product {
    const char *name, *main, *parts;
    enum family families[2];
} products[] = {
    {"cuDNN", "libcudnn", "libcudnn_*.so*", {FAMILY_CUDNN, FAMILY_CUDNN}},
    {"cuBLAS", "libcublas", "libcublasLt*.so*", {FAMILY_CUBLAS, FAMILY_CUBLASLT}},
};

/* From best to worst. */
enum fit {
    FIT_TOGETHER,
    FIT_SAME_RELEASE_ELSEWHERE,
    FIT_ELSEWHERE,
    FIT_OTHER_RELEASE,
    FIT_UNRELATED,
};

/* libcudnn does not publish its version, but gives it away: it first asks for its parts under that. */
static const char *release_of(const struct inquiry *inquiry, const struct library *library) {
    const char *version = library_version(library);
    for (size_t i = 0; version_number(version) < 0 && library->opened && i < inquiry->libraries.all.count; i++) {
        const struct library *asked = inquiry->libraries.all.items[i];
        const char *suffix = soname_suffix(asked->name);
        if (asked->failed && asked->requested_by && strcmp(asked->requested_by, library->opened) == 0 &&
            span_starts(span_of(asked->name), "libcudnn_") && strchr(suffix, '.') != strrchr(suffix, '.'))
            return suffix;
    }
    return version;
}

static enum fit fit_of(const struct inquiry *inquiry, const struct library *main, const struct library *part) {
    if (main->failed || part->failed || !main->path || !part->path ||
        strcmp(soname_suffix(main->name), soname_suffix(part->name)) != 0)
        return FIT_UNRELATED;
    int64_t ours = version_number(release_of(inquiry, main)), theirs = version_number(library_version(part));
    size_t folder = (size_t)(path_base(main->path) - main->path);
    bool together = (size_t)(path_base(part->path) - part->path) == folder && !strncmp(main->path, part->path, folder);
    if (ours >= 0 && theirs >= 0 && ours != theirs)
        return FIT_OTHER_RELEASE;
    return together ? FIT_TOGETHER : ours >= 0 && ours == theirs ? FIT_SAME_RELEASE_ELSEWHERE : FIT_ELSEWHERE;
}

/* A process may hold two whole installations, so a part is a stranger only if no pairing of its kind is good. */
static enum fit best_fit(const struct inquiry *inquiry, const struct product *product, const struct library *part,
                         const struct library **main) {
    enum fit best = FIT_UNRELATED;
    for (size_t i = 0; i < inquiry->libraries.all.count; i++) {
        const struct library *candidate = inquiry->libraries.all.items[i];
        if (!span_is(gpu_library_stem(candidate->name), product->main) ||
            fit_of(inquiry, candidate, part) == FIT_UNRELATED)
            continue;
        for (size_t j = 0; j < inquiry->libraries.all.count; j++) {
            const struct library *twin = inquiry->libraries.all.items[j];
            if (span_equals(gpu_library_stem(twin->name), gpu_library_stem(part->name)) &&
                fit_of(inquiry, candidate, twin) < best) {
                best = fit_of(inquiry, candidate, twin);
                *main = candidate;
            }
        }
    }
    return best;
}

/* The file with the name of `wanted` that lies beside `library`, or NULL. */
static const char *file_beside(const struct inquiry *inquiry, const struct library *library,
                               const struct library *wanted) {
    size_t folder = (size_t)(path_base(library->path) - library->path);
    const struct note *note;
    for (size_t at = 0; (note = catalog_next(&inquiry->process->catalog, NOTE(library), &at));)
        for (const char *file = NULL; (file = note_next(note, FIELD(library, sibling), file));)
            if (strncmp(file, library->path, folder) == 0 && strcmp(file + folder, wanted->name) == 0)
                return file;
    return NULL;
}

/* LD_LIBRARY_PATH outranks the cache and a RUNPATH, but only preloading outranks the other routes. */
static void prefer(struct inquiry *inquiry, struct finding *finding, const char *file, const struct library *loser) {
    const char *route = library_route(inquiry, loser);
    if (strstr(route, "through LD_PRELOAD") == route)
        finding_advice(finding, "Take %s out of LD_PRELOAD.", or_unknown(loser->opened));
    else if (strstr(route, "RPATH") || strstr(route, "because") == route)
        command_prepend(inquiry, finding, "LD_PRELOAD", file);
    else
        command_prepend(inquiry, finding, "LD_LIBRARY_PATH", folder_of(inquiry, file));
}

/* One fix serves all the strangers: either installation may become the only one. */
static void advise(struct inquiry *inquiry, struct finding *finding, const struct library *main,
                   const struct library *part) {
    const char *own_part = file_beside(inquiry, main, part), *other_main = file_beside(inquiry, part, main);
    if (own_part && strcmp(own_part, part->path) != 0) {
        finding_advice(finding, "Have the loader take the parts that came with %s:", main->name);
        prefer(inquiry, finding, own_part, part);
        return;
    }
    if (other_main)
        finding_evidence(finding, "The folder of %s has no %s of its own.", main->name, part->name);
    if (advise_reinstall(inquiry, finding, main))
        return;
    finding_advice(finding, "Install one release whole into %s.", folder_of(inquiry, main->path));
    if (other_main) {
        finding_advice(finding, "Or use the other installation for all of it:");
        command_prepend(inquiry, finding, "LD_LIBRARY_PATH", folder_of(inquiry, other_main));
        prefer(inquiry, finding, other_main, main);
    }
}

static void describe(struct inquiry *inquiry, struct finding *finding, const struct library *library) {
    const char *version = release_of(inquiry, library);
    finding_evidence(finding, "%s (version %s) was loaded %s.", library->path,
                     version_number(version) >= 0 ? version : "unknown", library_route(inquiry, library));
}

/* It is to blame for the first failure in the product that nothing else explains, and for a crash. */
static void blame(struct inquiry *inquiry, struct finding *finding, const struct product *product) {
    for (size_t i = 0; i < inquiry->failures.all.count; i++) {
        struct failure *failure = inquiry->failures.all.items[i];
        enum family family = failure->function->signature->family;
        if (!failure->is_explained && (family == product->families[0] || family == product->families[1]) &&
            failure->meaning->symptoms & (SYMPTOM_PARTS_MISMATCH | SYMPTOM_PART_MISSING | SYMPTOM_VAGUE) &&
            (failure->symptoms & SYMPTOM_PARTS_MISMATCH ||
             (finding->severity > SEVERITY_NOTE && !failure->inner.text && !failure->succeeded_later))) {
            finding_cite(finding, failure);
            finding->severity = SEVERITY_ERROR;
        }
    }
    if (inquiry_own_crash(inquiry) && finding->severity > SEVERITY_NOTE)
        finding->severity = SEVERITY_ERROR;
    inquiry->crash_is_explained |= finding->severity == SEVERITY_ERROR;
}

static void examine(struct inquiry *inquiry, const struct product *product) {
    struct finding *finding = NULL;
    const struct library *decisive = NULL, *its_main = NULL; /* if there is one, a part that main's folder lacks */
    enum fit worst = FIT_TOGETHER;
    for (size_t i = 0; i < inquiry->libraries.all.count && i < MAX_LIBRARIES; i++) {
        const struct library *part = inquiry->libraries.all.items[i], *main = NULL;
        enum fit fit =
            name_matches(part->name, product->parts) ? best_fit(inquiry, product, part, &main) : FIT_TOGETHER;
        if (fit == FIT_TOGETHER || !main)
            continue;
        if (!finding)
            finding = inquiry_report(inquiry, FINDING_MIXED_INSTALL, SEVERITY_NOTE);
        if (fit > worst && fit == FIT_OTHER_RELEASE)
            finding_title(finding, "%s is a mix of two releases: %s is %s, but %s is %s.", product->name, main->name,
                          release_of(inquiry, main), part->name, library_version(part));
        else if (fit > worst)
            finding_title(finding, "%s is a mix of two installations: %s does not come from the folder of %s.",
                          product->name, part->name, main->name);
        worst = fit > worst ? fit : worst;
        describe(inquiry, finding, main);
        describe(inquiry, finding, part);
        if (!decisive || (file_beside(inquiry, its_main, decisive) && !file_beside(inquiry, main, part))) {
            decisive = part;
            its_main = main;
        }
    }
    if (!finding)
        return;
    finding->severity = worst == FIT_SAME_RELEASE_ELSEWHERE ? SEVERITY_NOTE : SEVERITY_WARNING;
    advise(inquiry, finding, its_main, decisive);
    blame(inquiry, finding, product);
}

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    (void)state, (void)run_state;
    for (size_t i = 0; i < COUNT_OF(products); i++)
        examine(inquiry, &products[i]);
    struct failure *failure = failures_find(&inquiry->failures, SYMPTOM_PARTS_MISMATCH);
    if (!failure)
        return;
    const struct library *main = inquiry_library(inquiry, "libcudnn");
    struct finding *finding = inquiry_report(inquiry, FINDING_MIXED_INSTALL, SEVERITY_ERROR);
    finding_title(finding, "cuDNN says that its libraries come from different releases.");
    finding_cite(finding, failure);
    for (size_t i = 0; i < inquiry->libraries.all.count; i++) {
        const struct library *library = inquiry->libraries.all.items[i];
        if (library->path && gpu_library_family(library->name) == FAMILY_CUDNN)
            describe(inquiry, finding, library);
    }
    if (!advise_reinstall(inquiry, finding, main))
        finding_advice(finding, "Remove every libcudnn file from these folders, and install one release whole.");
    failures_explain(&inquiry->failures, SYMPTOM_PARTS_MISMATCH, EVER);
}

const struct rule mixed_install_rule = {.conclude = conclude};
