#include "tools/diagnose/loads.h"

#include "common/gpu_library.h"
#include "tools/diagnose/shell.h"
#include "tools/diagnose/versions.h"

enum {
    ROOM_FOR_A_SOURCE = 240 /* frameworks have dozens of folders in their RPATH */
};

const char *load_wanted(const struct library *failed) {
    return failed->missing ? failed->missing : failed->name;
}

/* As "9" is of "9.10.2", and "" of anything. */
static bool is_start_of_version(const char *start, const char *version) {
    size_t length = strlen(start);
    return strncmp(start, version, length) == 0 && (!length || !version[length] || version[length] == '.');
}

static bool answers(const struct library *loaded, const struct library *failed, const char *wanted) {
    if (!span_equals(gpu_library_stem(loaded->name), gpu_library_stem(wanted)))
        return false;
    const char *have = soname_suffix(loaded->name), *want = soname_suffix(wanted);
    if (is_start_of_version(have, want) || is_start_of_version(want, have))
        return true;
    /* Another release will do for a program that goes through a list of names, but not for a file linked to one. */
    bool same_requester =
        loaded->requested_by && failed->requested_by && strcmp(loaded->requested_by, failed->requested_by) == 0;
    return strcmp(wanted, failed->name) == 0 && loaded->asked_as &&
           (same_requester || loaded->time_ns >= failed->time_ns);
}

bool load_was_answered(const struct inquiry *inquiry, const struct library *failed) {
    for (size_t i = 0; i < inquiry->libraries.all.count; i++) {
        const struct library *loaded = inquiry->libraries.all.items[i];
        if (!loaded->failed && (answers(loaded, failed, failed->name) || answers(loaded, failed, load_wanted(failed))))
            return true;
    }
    return false;
}

bool load_lacked_symbol(const struct library *failed) {
    return failed->symbol != NULL;
}

enum severity load_severity(const struct inquiry *inquiry, const struct library *failed) {
    if (inquiry_process_failed(inquiry))
        return inquiry_worked_after(inquiry, failed->time_ns) ? SEVERITY_NOTE : SEVERITY_ERROR;
    return inquiry_did_work(inquiry) ? SEVERITY_NOTE : SEVERITY_ERROR;
}

const char *load_copy(const struct library *failed, const char *state) {
    for (size_t i = 0; i < failed->copies.count; i++) {
        struct span path = span_of(failed->copies.items[i]);
        if (span_is(span_cut(&path, ' '), state))
            return path.text;
    }
    return NULL;
}

void load_describe_request(struct finding *finding, const struct library *failed) {
    const char *wanted = load_wanted(failed), *requester = failed->requested_by ? failed->requested_by : "The program";
    if (strcmp(wanted, failed->name) == 0)
        finding_evidence(finding, "%s asked for %s.", requester, wanted);
    else
        finding_evidence(finding, "%s asked for %s, and %s needs %s.", requester, failed->name,
                         failed->needed_by ? failed->needed_by : "that", wanted);
    if (!span_starts(span_of(failed->error), "not loaded"))
        finding_evidence(finding, "The loader said: %s", failed->error);
    if (finding->time_ns < 0)
        finding->time_ns = failed->time_ns;
}

void load_describe_search(struct finding *finding, const struct library *failed) {
    if (failed->search.count && !strchr(load_wanted(failed), '/'))
        finding_evidence(finding, "The loader looked in:");
    for (size_t i = 0; i < failed->search.count && !strchr(load_wanted(failed), '/');) {
        struct span rest = span_of(failed->search.items[i]), source = span_cut(&rest, ' ');
        struct text folders = {0};
        size_t left_out = 0;
        for (; i < failed->search.count; i++) {
            rest = span_of(failed->search.items[i]);
            if (!span_equals(span_cut(&rest, ' '), source))
                break;
            if (folders.length < ROOM_FOR_A_SOURCE || span_is(source, "LD_LIBRARY_PATH"))
                text_format(&folders, "%s%s", folders.length ? ", " : "", rest.text);
            else
                left_out++;
        }
        if (left_out)
            text_format(&folders, " and %zu more, which `gputrace libs` lists", left_out);
        finding_evidence(finding, "  %.*s: %s", (int)source.length, source.text, text_string(&folders));
        text_free(&folders);
    }
}

static const char *recorded_source(const struct inquiry *inquiry, const struct library *library) {
    const struct note *note;
    for (size_t at = 0; (note = catalog_next(&inquiry->process->catalog, NOTE(library), &at));)
        if (note_text(note, FIELD(library, path)) && library->path &&
            strcmp(note_text(note, FIELD(library, path)), library->path) == 0)
            return note_text(note, FIELD(library, source));
    return NULL;
}

const char *library_route(struct inquiry *inquiry, const struct library *library) {
    const char *opened = absolute_path(inquiry, library->opened ? library->opened : or_unknown(library->path));
    const char *folder = folder_of(inquiry, opened), *source = recorded_source(inquiry, library);
    const char *requester = library->requested_by ? path_base(library->requested_by) : "the program";
    char *route;
    if (variable_lists(inquiry, "LD_PRELOAD", opened))
        route = string_copy("through LD_PRELOAD");
    else if (library->asked_as && strchr(library->asked_as, '/'))
        route = string_format("because %s asked for that very file", requester);
    else if (source && strcmp(source, "cache") == 0)
        route = string_format("through /etc/ld.so.cache, which lists %s", folder);
    else if (source && (strcmp(source, "rpath") == 0 || strcmp(source, "runpath") == 0))
        route = string_format("through the %s of %s, which lists %s", source[1] == 'p' ? "RPATH" : "RUNPATH", requester,
                              folder);
    else if (variable_lists(inquiry, "LD_LIBRARY_PATH", folder))
        route = string_format("through the LD_LIBRARY_PATH entry %s", folder);
    else
        route = string_format("in %s, which an RPATH or the system's search path lists", folder);
    return inquiry_hold(inquiry, route);
}
