/* undefined-symbol and library-missing for a library that uses a GPU library or a framework, and did not load. */
#include "common/glob.h"
#include "common/gpu_library.h"
#include "tools/diagnose/loads.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/speed.h"
#include "tools/symbols/demangle.h"

enum {
    STATUS_OF_WRONG_USAGE = 2
};

/* The one that a mangled name or a library's name belongs to, or NULL. */
static const struct framework *framework_of_name(const char *name) {
    for (size_t i = 0; name && framework_at(i); i++) {
        const struct framework *each = framework_at(i);
        if ((each->symbols && globs_match(each->symbols, ' ', span_of(name))) ||
            (each->libraries && globs_match(each->libraries, ' ', span_of(name))))
            return each;
    }
    return NULL;
}

/* "mmcv" for …/site-packages/mmcv/_ext.so, and otherwise the file's name up to its first dot. */
static struct span package_name(const char *path) {
    const char *packages = strstr(path, "-packages/"),
               *name = packages ? packages + strlen("-packages/") : path_base(path);
    return (struct span){name, strcspn(name, "/.")};
}

static bool mentions(const char *text, struct span word) {
    return word.length > 2 && memmem(text, strlen(text), word.text, word.length);
}

/* What a package raises later, once it has caught the failure and is then asked for what it lacks. */
static bool is_about_something_absent(const struct uncaught *exception) {
    const char *message = exception->message;
    return name_matches(exception->type,
                        "ImportError|?(Module)NotFoundError|NameError|AttributeError|NotImplementedError") ||
           (strstr(message, "operator") && strstr(message, "does not exist")) || strstr(message, "NoneType") ||
           strstr(message, "C++") || strcasestr(message, "compiled") || strcasestr(message, "extension");
}

/* A load that the program caught is to blame for its exception only if something ties the two together. */
static enum severity judge(const struct inquiry *inquiry, const struct library *failed, const struct site *site) {
    const struct uncaught *exception = &inquiry->pass->result->exception;
    if (!exception->type)
        return inquiry_process_failed(inquiry) && !inquiry_worked_after(inquiry, failed->time_ns) &&
                       !inquiry_has_error(inquiry) &&
                       (inquiry_own_crash(inquiry) ||
                        inquiry->process->file.header.ending_code != STATUS_OF_WRONG_USAGE)
                   ? SEVERITY_ERROR
                   : SEVERITY_NOTE;
    if (strstr(exception->message, failed->error) || mentions(exception->message, span_of(path_base(failed->name))))
        return SEVERITY_ERROR;
    if (!is_about_something_absent(exception))
        return SEVERITY_NOTE;
    struct span package = package_name(failed->name);
    const struct site *raiser = exception->stack ? exception->stack->frame : NULL;
    bool is_tied = mentions(exception->message, package) ||
                   (raiser && raiser->is_installed && span_equals(package_name(raiser->file), package)) ||
                   (raiser && raiser == site);
    return is_tied                                                     ? SEVERITY_ERROR
           : name_matches(exception->type, "NameError|AttributeError") ? SEVERITY_WARNING
                                                                       : SEVERITY_NOTE;
}

static void advise_rebuild(struct finding *finding, const struct framework *framework) {
    if (framework)
        finding_advice(
            finding,
            "Install a wheel that was made for this release and ABI. Or rebuild its package against the "
            "installed %s, with pip install --force-reinstall --no-deps --no-cache-dir --no-build-isolation.",
            framework->name);
    else
        finding_advice(finding, "Rebuild it against the libraries that are installed, and link every source file and "
                                "library that it uses.");
}

static void explain_symbol(struct finding *finding, const struct library *failed, const char *file) {
    const struct framework *owner = framework_of_name(failed->symbol);
    char *readable = name_demangle(failed->symbol);
    bool has_new_strings = strstr(failed->symbol, "cxx11");
    bool has_strings = has_new_strings || strstr(readable, "std::string") || strstr(readable, "std::basic_string<") ||
                       strstr(readable, "std::list<");
    if (owner) {
        finding_title(finding, "%s was likely built for another release of %s%s.", file, owner->name,
                      has_strings ? ", or for the other C++ ABI" : "");
        finding_evidence(finding, "It needs %s, which the installed %s lacks.", readable, owner->name);
    } else {
        finding_title(finding, "%s needs %s, which none of its libraries has.", file, readable);
        finding_evidence(finding,
                         "It uses %s. It was likely built %sfor another release of a library, or without one of its "
                         "own source files.",
                         failed->uses, has_strings ? "for the other C++ ABI, " : "");
    }
    if (has_strings)
        finding_evidence(finding, "That is the form with _GLIBCXX_USE_CXX11_ABI=%d.", has_new_strings);
    advise_rebuild(finding, owner ? owner : framework_of_name(failed->uses));
    free(readable);
}

static void explain_version(struct finding *finding, const struct library *failed, const char *file) {
    finding_title(finding, "%s was built on a newer system: it needs %s, which the library that it got lacks.", file,
                  failed->symbol);
    finding_advice(
        finding, "Build it on this system, or install a wheel for an older one.%s",
        span_starts(span_of(failed->symbol), "GLIBC_") ? "" : " Or update libstdc++, of which conda has its own.");
}

static void explain_file(struct finding *finding, const struct library *failed, const char *file) {
    const char *missing = path_base(failed->missing);
    const struct framework *owner = framework_of_name(missing);
    if (owner) {
        finding_title(finding, "%s needs %s of %s: it was likely built for another release, or is loaded before %s.",
                      file, missing, owner->name, owner->name);
        finding_advice(finding, "Import %s first, and see that it is a build with CUDA.", owner->name);
        advise_rebuild(finding, owner);
    } else {
        finding_title(finding, "%s needs %s, which the loader cannot find.", file, missing);
        finding_advice(finding, "Install that library, or add its folder to LD_LIBRARY_PATH.");
    }
    load_describe_search(finding, failed);
}

/* Packages try one build after another, so a missing file is not worth a note. */
static void report(struct inquiry *inquiry, const struct library *failed) {
    const struct site *site = stack_site(sites_stack(&inquiry->process->catalog, failed->site));
    enum severity severity = judge(inquiry, failed, site);
    if (!failed->symbol && (!failed->missing || severity < SEVERITY_ERROR))
        return;
    const char *file = path_base(failed->needed_by && *failed->needed_by ? failed->needed_by : failed->name);
    struct finding *finding =
        inquiry_report(inquiry, failed->symbol ? FINDING_UNDEFINED_SYMBOL : FINDING_LIBRARY_MISSING, severity);
    finding->site = site;
    if (!failed->symbol)
        explain_file(finding, failed, file);
    else if (name_matches(failed->symbol, "GLIBC_*|GLIBCXX_*|CXXABI_*"))
        explain_version(finding, failed, file);
    else
        explain_symbol(finding, failed, file);
    load_describe_request(finding, failed);
    const struct uncaught *exception = &inquiry->pass->result->exception;
    if (severity == SEVERITY_NOTE)
        finding_evidence(finding, "The program went on without it.");
    else if (exception->type && !mentions(exception->message, span_of(path_base(failed->name))))
        finding_evidence(finding, "The program caught that, and later ended%s with %s",
                         at_site(stack_site(exception->stack)).text,
                         inquiry_hold(inquiry, exception_headline(exception)));
}

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    (void)state, (void)run_state;
    for (size_t i = 0; i < inquiry->libraries.all.count; i++)
        if (inquiry->libraries.all.items[i]->uses)
            report(inquiry, inquiry->libraries.all.items[i]);
}

const struct rule extension_rule = {.conclude = conclude};
