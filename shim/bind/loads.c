#include "shim/bind/loads.h"

#include "common/block.h"
#include "common/gpu_library.h"
#include "shim/base/api.h"
#include "shim/base/files.h"
#include "shim/base/map.h"
#include "shim/bind/next.h"
#include "shim/bind/scan.h"
#include "shim/record/trace.h"
#include "shim/search/copies.h"
#include "shim/search/dependencies.h"
#include "shim/search/folders.h"

#include <dlfcn.h>

/* Some programs open the same library for every call. */
enum {
    MOST_REPEATS = 4
};

static unsigned request_count;
static struct map repeats;

static bool is_worth_noting(const struct request *request, bool failed) {
    uint64_t key = checksum(request->name, strlen(request->name)) + (uintptr_t)request->caller + failed;
    uint64_t count = map_get(&repeats, key);
    if (count < MOST_REPEATS)
        map_put(&repeats, key, count + 1);
    return count < MOST_REPEATS;
}

/* Folders of the loaded objects are where a stray copy is most likely to be. */
static void add_evidence(struct note *note, const struct folders *searched, const char *missing) {
    struct text hints = text_open(8 * PATH_CAPACITY);
    for (unsigned i = 0; module_by_index(i); i++) {
        const struct module *module = module_by_index(i);
        if (LOAD(module->end))
            copies_add_hint(&hints, module->path, module->library != NULL);
    }
    folders_describe(searched, note);
    copies_describe(path_base(missing), searched, hints.bytes, note);
    text_close(&hints);
}

static struct folders folders_of(struct thread *thread, const struct module *caller) {
    caller = caller ? caller : modules_first();
    dl_error_collect(thread);
    struct folders folders =
        folders_from_loader(NEXT(dlinfo), caller->map, dynamic_value(&caller->dynamic, DT_RUNPATH));
    dl_error_discard_own();
    return folders;
}

static void note_request(struct thread *thread, struct request *request, bool with_evidence) {
    request->noted = true;
    request->id = FETCH_ADD(request_count, 1);
    struct note note = note_begin("load");
    note_field(&note, "id=%u", request->id);
    note_field(&note, "name=%s", request->name);
    if (request->caller)
        note_field(&note, "requested_by=%s", request->caller->path);
    if (with_evidence) {
        struct folders searched = folders_of(thread, request->caller);
        if (!folders_find(&searched, request->name, NULL))
            add_evidence(&note, &searched, request->name);
        folders_close(&searched);
    }
    trace_note(&note);
}

void load_begin(struct thread *thread, const char *name, int flags, const void *caller) {
    struct loader_state *state = loader_state(thread);
    if (!state->name_text.capacity)
        state->name_text = text_open(PATH_CAPACITY);
    text_truncate(&state->name_text, 0);
    text_add(&state->name_text, span_of(name));
    struct request *request = &state->request;
    *request =
        (struct request){.pending = true, .flags = flags, .name = state->name_text.bytes, .caller = module_at(caller)};
    thread->needs_attention = true;
    if (gpu_library_is_known(name) && is_worth_noting(request, false))
        note_request(thread, request, !strchr(name, '/') && !module_named(name));
}

static void succeed(struct request *request, const struct module *module) {
    request->pending = false;
    if (!request->noted)
        return;
    struct note note = note_begin("load_result");
    note_field(&note, "load=%u", request->id);
    if (module->library)
        note_field(&note, "library=%u", module->library->id);
    else
        note_field(&note, "loaded=%s", module->path);
    trace_note(&note);
}

/* The loader's messages start with the file at fault. */
struct failure {
    struct text file;
    struct span symbol;
    bool is_missing;
};

static struct failure parse_error(const char *error) {
    struct failure failure = {text_open(PATH_CAPACITY), {0}, false};
    const char *colon = strstr(error, ": "), *symbol = strstr(error, "undefined symbol: ");
    text_add(&failure.file, (struct span){error, colon ? (size_t)(colon - error) : 0});
    if (symbol) {
        symbol += strlen("undefined symbol: ");
        failure.symbol = (struct span){symbol, strcspn(symbol, ", ")};
    }
    /* Only a file that was not found goes by its bare name. The message itself may be translated. */
    struct stat status;
    failure.is_missing = !symbol && failure.file.length &&
                         (!strchr(failure.file.bytes, '/') || !path_status(failure.file.bytes, &status, 0));
    return failure;
}

static bool concerns_gpu(const struct failure *failure, const char *error) {
    const char *version = strstr(error, "version lib");
    return gpu_library_is_known(failure->file.bytes) ||
           (version && gpu_library_is_known(version + strlen("version "))) ||
           (failure->symbol.length && api_function(failure->symbol, 0).length);
}

static void add_missing(struct note *note, struct thread *thread, const struct request *request, const char *missing) {
    note_field(note, "missing=%s", missing);
    struct folders searched = folders_of(thread, request->caller);
    struct text needed_by = text_open(PATH_CAPACITY);
    if (strcmp(missing, request->name) != 0 && dependencies_find_user(request->name, missing, &searched, &needed_by))
        note_field(note, "needed_by=%s", needed_by.bytes);
    else if (request->caller && strcmp(missing, request->name) == 0)
        note_field(note, "needed_by=%s", request->caller->path);
    /* The request has the evidence for its own name already. */
    if (strcmp(missing, request->name) != 0 || strchr(missing, '/'))
        add_evidence(note, &searched, missing);
    text_close(&needed_by);
    folders_close(&searched);
}

static void add_undefined_symbol(struct note *note, struct thread *thread, const struct request *request,
                                 const struct failure *failure) {
    note_field(note, "symbol=%.*s", SPAN_ARGUMENTS(failure->symbol));
    note_field(note, "needed_by=%s", failure->file.bytes);
    /* The failed load has been undone, so the trace would otherwise never name the provider. */
    struct folders searched = folders_of(thread, request->caller);
    struct text providers = text_open(4 * PATH_CAPACITY), path = text_open(PATH_CAPACITY);
    dependencies_list_gpu(failure->file.bytes, &searched, &providers);
    for (struct span rest = {providers.bytes, providers.length}; rest.length;) {
        const char *name = span_cut(&rest, '\0').text;
        const struct module *loaded = module_named(name);
        text_truncate(&path, 0);
        if (loaded)
            text_add(&path, span_of(loaded->path));
        if (loaded || folders_find(&searched, name, &path)) {
            text_add(&note->body, span_of("provider="));
            path_resolve(path.bytes, &note->body);
            note_end_field(note);
            add_evidence(note, &searched, name);
        }
    }
    text_close(&path);
    text_close(&providers);
    folders_close(&searched);
}

static void fail(struct thread *thread, struct request *request, const char *error) {
    request->pending = false;
    struct failure failure = parse_error(error);
    if (!request->noted && !gpu_library_is_known(request->name) && concerns_gpu(&failure, error) &&
        is_worth_noting(request, true))
        note_request(thread, request, false);
    if (request->noted) {
        struct note note = note_begin("load_result");
        note_field(&note, "load=%u", request->id);
        note_field(&note, "error=%s", error);
        if (failure.symbol.length)
            add_undefined_symbol(&note, thread, request, &failure);
        else if (failure.is_missing)
            add_missing(&note, thread, request, failure.file.bytes);
        trace_note(&note);
    }
    text_close(&failure.file);
}

void load_end(struct thread *thread, void *handle) {
    struct request *request = &loader_state(thread)->request;
    if (!request->pending)
        return;
    if (!handle) {
        const char *error = dl_error_collect(thread);
        fail(thread, request, error ? error : "");
        return;
    }
    if (!module_of_handle(handle))
        scan(thread, request);
    if (module_of_handle(handle))
        succeed(request, module_of_handle(handle));
    request->pending = false;
}

void load_objects_appeared(struct thread *thread) {
    struct request *request = &loader_state(thread)->request;
    struct module *first_new = scan_while_locked(request->pending ? request : NULL);
    if (first_new && request->pending)
        succeed(request, first_new);
}

/* By a name that the loader knows and the shim does not, such as a link to an object that was loaded already. */
static struct module *find_by_alias(struct thread *thread, const struct request *request) {
    const char *base = path_base(request->name);
    for (unsigned i = 0; module_by_index(i); i++)
        if (LOAD(module_by_index(i)->end) && strcmp(path_base(module_by_index(i)->path), base) == 0)
            return module_by_index(i);
    if (!request->noted || base != request->name)
        return NULL;
    dl_error_collect(thread);
    void *handle = NEXT(dlopen)(request->name, RTLD_LAZY | RTLD_NOLOAD);
    struct module *module = module_of_handle(handle);
    if (handle)
        NEXT(dlclose)(handle);
    dl_error_discard_own();
    return module;
}

void load_settle(struct thread *thread) {
    struct request *request = &loader_state(thread)->request;
    if (!request->pending)
        return;
    const char *error = dl_error_collect(thread);
    if (error) {
        fail(thread, request, error);
        return;
    }
    struct module *module = module_named(request->name);
    if (!module)
        module = scan(thread, request);
    if (!module)
        module = find_by_alias(thread, request);
    if (module)
        succeed(request, module);
    request->pending = false;
}

bool load_explain_program(const char *path) {
    struct text missing = text_open(PATH_CAPACITY), needed_by = text_open(PATH_CAPACITY);
    struct folders searched = folders_for_file(NULL, NULL);
    bool found =
        dependencies_find_missing(path, &searched, &missing, &needed_by) && gpu_library_is_known(missing.bytes);
    if (found) {
        struct note note = note_begin("load");
        note_field(&note, "id=0");
        note_field(&note, "name=%s", missing.bytes);
        note_field(&note, "requested_by=%s", needed_by.bytes);
        add_evidence(&note, &searched, missing.bytes);
        trace_note(&note);
        note = note_begin("load_result");
        note_field(&note, "load=0");
        note_field(&note, "error=%s: cannot open shared object file", missing.bytes);
        note_field(&note, "missing=%s", missing.bytes);
        note_field(&note, "needed_by=%s", needed_by.bytes);
        trace_note(&note);
    }
    folders_close(&searched);
    text_close(&needed_by);
    text_close(&missing);
    return found;
}
