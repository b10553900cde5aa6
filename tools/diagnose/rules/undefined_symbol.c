/* undefined-symbol, and a load that failed for a reason that no other rule knows. */
#include "common/gpu_library.h"
#include "tools/diagnose/loads.h"
#include "tools/diagnose/packages.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/shell.h"
#include "tools/symbols/demangle.h"

static const struct note *result_of(const struct inquiry *inquiry, const struct library *failed) {
    const struct note *note;
    for (size_t at = 0; (note = catalog_next(&inquiry->process->catalog, NOTE(load_result), &at));)
        if (note_text(note, FIELD(load_result, error)) &&
            span_starts(span_of(note_text(note, FIELD(load_result, error))), failed->error))
            return note;
    return NULL;
}

/* The message names the library in the symbol's version, or at least the symbol starts like it. */
static const char *choose_provider(const struct note *result, const struct library *failed) {
    const char *best = note_text(result, FIELD(evidence, provider)), *detail = strstr(failed->error, ": ");
    size_t best_length = 0;
    for (const char *provider = NULL; detail && (provider = note_next(result, FIELD(evidence, provider), provider));) {
        struct span stem = gpu_library_stem(provider);
        if (stem.length > best_length && stem.length > strlen("lib") &&
            memmem(detail, strlen(detail), stem.text + strlen("lib"), stem.length - strlen("lib"))) {
            best = provider;
            best_length = stem.length;
        }
    }
    return best;
}

static void advise(struct inquiry *inquiry, struct finding *finding, const struct library *failed,
                   const char *provider) {
    const char *good = load_copy(failed, "provides");
    if (!good) {
        finding_advice(finding, "Install %s and %s from the same release.", path_base(or_unknown(failed->needed_by)),
                       provider ? path_base(provider) : "the libraries that it uses");
        const struct package *package = provider ? package_of(provider) : NULL;
        if (provider && variable_lists(inquiry, "LD_LIBRARY_PATH", folder_of(inquiry, provider))) {
            finding_advice(finding, "If a newer one is installed, keep the older from hiding it:");
            command_remove_folder(inquiry, finding, folder_of(inquiry, provider));
        } else if (package) {
            finding_advice(finding, "To see which releases of %s are installed:", package->product);
            finding_command(finding, "pip list | grep -i nvidia; ldconfig -p | grep libcu");
        }
        return;
    }
    finding_evidence(finding, "%s has the symbol, but the older file comes first.", good);
    if (provider && variable_lists(inquiry, "LD_LIBRARY_PATH", folder_of(inquiry, provider))) {
        finding_advice(finding, "Put the matching library's folder first:");
        command_prepend(inquiry, finding, "LD_LIBRARY_PATH", folder_of(inquiry, good));
    } else {
        finding_advice(finding, "Load the matching library first:");
        command_prepend(inquiry, finding, "LD_PRELOAD", absolute_path(inquiry, good));
    }
}

static void report_symbol(struct inquiry *inquiry, const struct library *failed) {
    const char *provider = choose_provider(result_of(inquiry, failed), failed);
    const char *user = failed->needed_by ? failed->needed_by : failed->name;
    const char *symbol = failed->symbol ? inquiry_hold(inquiry, name_demangle(failed->symbol)) : "a symbol version";
    struct finding *finding = inquiry_report(inquiry, FINDING_UNDEFINED_SYMBOL, load_severity(inquiry, failed));
    finding->site = stack_site(sites_stack(&inquiry->process->catalog, failed->site));
    if (provider)
        finding_title(finding, "%s needs %s, which the %s that it got lacks: that one is likely older.",
                      path_base(user), symbol, path_base(provider));
    else
        finding_title(finding, "%s needs %s, which none of its libraries has.", path_base(user), symbol);
    load_describe_request(finding, failed);
    finding_evidence(finding, "Needed by: %s", user);
    if (provider && variable_lists(inquiry, "LD_LIBRARY_PATH", folder_of(inquiry, provider)))
        finding_evidence(finding, "Provider: %s, found through LD_LIBRARY_PATH", provider);
    else if (provider)
        finding_evidence(finding, "Provider: %s", provider);
    advise(inquiry, finding, failed, provider);
    if (finding->severity == SEVERITY_ERROR) {
        failures_explain(&inquiry->failures, SYMPTOM_PART_MISSING | SYMPTOM_VAGUE, failed->time_ns - SECOND);
        inquiry->crash_is_explained = true;
    }
}

static void report_other(struct inquiry *inquiry, const struct library *failed) {
    struct finding *finding = inquiry_report(inquiry, FINDING_CALL_FAILED, load_severity(inquiry, failed));
    finding_title(finding, "The loader found %s, but could not load it.", failed->name);
    load_describe_request(finding, failed);
    finding_advice(finding, "Have the loader show its steps, and run the program again:");
    finding_command(finding, "export LD_DEBUG=libs");
}

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    (void)state, (void)run_state;
    for (size_t i = 0; i < inquiry->libraries.all.count; i++) {
        const struct library *failed = inquiry->libraries.all.items[i];
        if (!failed->failed || failed->uses || inquiry_has(inquiry, FINDING_UNDEFINED_SYMBOL))
            continue;
        /* A library that binds lazily is loaded, and still dies of a symbol. */
        if (load_lacked_symbol(failed) &&
            (!load_was_answered(inquiry, failed) || (inquiry_process_failed(inquiry) && !inquiry_did_work(inquiry))))
            report_symbol(inquiry, failed);
        else if (!load_lacked_symbol(failed) && !failed->missing && !failed->search.count &&
                 result_of(inquiry, failed) && !load_was_answered(inquiry, failed))
            report_other(inquiry, failed);
    }
}

const struct rule undefined_symbol_rule = {.conclude = conclude};
