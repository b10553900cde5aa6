#include "shim/bind/evidence.h"

#include "common/api_rows.h"
#include "common/extensions.h"
#include "common/gpu_library.h"
#include "shim/base/files.h"
#include "shim/base/guest.h"
#include "shim/bind/module.h"
#include "shim/bind/next.h"
#include "shim/search/copies.h"
#include "shim/search/dependencies.h"
#include "shim/search/elf_file.h"

#include <dlfcn.h>

/* Folders of the file in need, and of the loaded objects, are where a stray copy is most likely to be. */
static void add_copies(struct note *note, const struct folders *searched, const char *wanted, struct span symbol,
                       const char *needed_by) {
    struct text hints = text_open(8 * PATH_CAPACITY);
    if (strchr(needed_by, '/'))
        copies_add_hint(&hints, needed_by, true);
    for (unsigned i = 0; module_by_index(i); i++) {
        const struct module *module = module_by_index(i);
        if (LOAD(module->end))
            copies_add_hint(&hints, module->path, module->library != NULL);
    }
    copies_describe(wanted, symbol, searched, hints.bytes, note);
    text_close(&hints);
}

void evidence_add_missing(struct note *note, const struct folders *searched, const char *missing,
                          const char *needed_by) {
    note_text(note, FIELD(evidence, missing), missing);
    if (*needed_by)
        note_text(note, FIELD(evidence, needed_by), needed_by);
    folders_describe(searched, note);
    add_copies(note, searched, missing, (struct span){0}, needed_by);
}

static struct folders folders_of(struct thread *thread, const struct module *caller) {
    caller = caller ? caller : modules_first();
    dl_error_collect(thread);
    struct folders folders =
        folders_from_loader(NEXT(dlinfo), caller->map, dynamic_value(&caller->dynamic, DT_RUNPATH));
    dl_error_discard_own();
    return folders;
}

static bool is_loaded(const char *name) {
    return module_named(name) != NULL;
}

void evidence_add_forecast(struct note *note, struct thread *thread, const struct request *request) {
    struct folders searched = folders_of(thread, request->caller);
    struct text missing = text_open(PATH_CAPACITY), needed_by = text_open(PATH_CAPACITY);
    if (!folders_find(&searched, request->name, NULL))
        evidence_add_missing(note, &searched, request->name, request->caller ? request->caller->path : "");
    else if (dependencies_find_missing(request->name, is_loaded, &searched, &missing, &needed_by))
        evidence_add_missing(note, &searched, missing.bytes, needed_by.bytes);
    text_close(&needed_by);
    text_close(&missing);
    folders_close(&searched);
}

/* The loader's messages start with the file at fault. */
struct failure {
    struct text file;
    struct span symbol; /* or a version of symbols */
    struct span user;   /* of the symbol */
    bool is_missing;    /* or it is no library for this machine */
};

static struct span word_after(const char *text, const char *lead, const char *ends) {
    const char *word = strstr(text, lead);
    word = word ? word + strlen(lead) : "";
    return (struct span){word, strcspn(word, ends)};
}

static struct failure parse_error(const char *error) {
    struct failure failure = {.file = text_open(PATH_CAPACITY),
                              .symbol = word_after(error, "undefined symbol: ", ", ")};
    const char *colon = strstr(error, ": ");
    failure.user = (struct span){error, colon ? (size_t)(colon - error) : 0};
    text_add(&failure.file, failure.user);
    if (!failure.symbol.length && strstr(error, "with link time reference"))
        failure.symbol = word_after(error, ": symbol ", ", ");
    if (!failure.symbol.length && strstr(error, "(required by ")) {
        failure.symbol = word_after(error, "version `", "'");
        failure.user = word_after(error, "(required by ", ")");
    }
    /* Only a file that was not found goes by its bare name. The message itself may be translated. */
    failure.is_missing = !failure.symbol.length && failure.file.length &&
                         (!strchr(failure.file.bytes, '/') || elf_file_state(failure.file.bytes) != ELF_USABLE);
    return failure;
}

bool evidence_error_concerns_gpu(const char *error) {
    struct failure failure = parse_error(error);
    const char *version = strstr(error, "version lib");
    bool concerns = gpu_library_is_known(failure.file.bytes) ||
                    (version && gpu_library_is_known(version + strlen("version "))) ||
                    (failure.symbol.length && api_function(failure.symbol, 0).length);
    text_close(&failure.file);
    return concerns;
}

static void add_first_use(const char *path, struct text *uses) {
    struct text names = text_open(8 * PATH_CAPACITY);
    elf_file_strings(path, DT_NEEDED, &names);
    for (struct span rest = {names.bytes, names.length}; rest.length && !uses->length;) {
        const char *name = path_base(span_cut(&rest, '\0').text);
        if (gpu_library_is_known(name) || globs_match(FRAMEWORK_LIBRARIES, ' ', span_of(name)))
            text_add(uses, span_of(name));
    }
    text_close(&names);
}

bool evidence_is_of_extension(struct thread *thread, const struct request *request, const char *error,
                              struct text *uses) {
    struct failure failure = parse_error(error);
    struct text path = text_open(PATH_CAPACITY);
    /* Most failures are tries at a file that is not there. */
    if (!failure.is_missing || strcmp(failure.file.bytes, request->name) != 0) {
        struct folders searched = folders_of(thread, request->caller);
        if (folders_find(&searched, request->name, &path))
            add_first_use(path.bytes, uses);
        folders_close(&searched);
    }
    text_truncate(&path, 0);
    text_add(&path, failure.user);
    if (failure.symbol.length && strchr(path.bytes, '/'))
        add_first_use(path.bytes, uses);
    if (!uses->length && globs_match(FRAMEWORK_SYMBOLS, ' ', failure.symbol))
        text_add(uses, failure.symbol);
    text_close(&path);
    text_close(&failure.file);
    return uses->length;
}

static void add_missing(struct note *note, struct folders *searched, const struct request *request,
                        const char *missing) {
    struct text needed_by = text_open(PATH_CAPACITY);
    if (strcmp(missing, request->name) != 0 && strcmp(path_base(missing), request->name) != 0)
        dependencies_find_user(request->name, path_base(missing), searched, &needed_by);
    else if (request->caller)
        text_add(&needed_by, span_of(request->caller->path));
    /* The forecast has the evidence for a bare name already. */
    if (strcmp(missing, request->name) != 0 || strchr(missing, '/'))
        evidence_add_missing(note, searched, missing, needed_by.bytes);
    else
        note_text(note, FIELD(evidence, missing), missing);
    text_close(&needed_by);
}

/* The failed load has been undone, so the trace would otherwise never name the provider. */
static void add_providers(struct note *note, struct folders *searched, const char *user, struct span symbol) {
    struct text providers = text_open(4 * PATH_CAPACITY), path = text_open(PATH_CAPACITY);
    dependencies_list_gpu(user, searched, &providers);
    for (struct span rest = {providers.bytes, providers.length}; rest.length; text_truncate(&path, 0)) {
        const char *name = span_cut(&rest, '\0').text;
        const struct module *loaded = module_named(name);
        if (loaded)
            text_add(&path, span_of(loaded->path));
        if (loaded || folders_find(searched, name, &path)) {
            note_text(note, FIELD(evidence, provider), path.bytes);
            add_copies(note, searched, name, symbol, user);
        }
    }
    text_close(&path);
    text_close(&providers);
}

void evidence_add_failure(struct note *note, struct thread *thread, const struct request *request, const char *error) {
    struct failure failure = parse_error(error);
    struct folders searched = folders_of(thread, request->caller);
    if (failure.symbol.length) {
        text_truncate(&failure.file, 0);
        text_add(&failure.file, failure.user);
        note_format(note, FIELD(evidence, symbol), "%.*s", SPAN_ARGUMENTS(failure.symbol));
        note_text(note, FIELD(evidence, needed_by), failure.file.bytes);
        add_providers(note, &searched, failure.file.bytes, failure.symbol);
    } else if (failure.is_missing) {
        add_missing(note, &searched, request, failure.file.bytes);
    }
    folders_close(&searched);
    text_close(&failure.file);
}
