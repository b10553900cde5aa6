#include "shim/bind/loads.h"

#include "common/gpu_library.h"
#include "shim/base/clock.h"
#include "shim/base/files.h"
#include "shim/bind/load_notes.h"
#include "shim/bind/next.h"
#include "shim/bind/scan.h"
#include "shim/search/dependencies.h"

#include <dlfcn.h>

/* cuDNN tries .so.9.1.0 and .so.9.1 before .so.9. Only a failure of the last is worth a search of the disk. */
static bool is_probe(const struct request *request) {
    return request->caller && request->caller->library && request->caller->library->family == FAMILY_CUDNN &&
           glob_matches(span_of("libcudnn_*.so.*.*"), span_of(request->name));
}

void load_begin(struct thread *thread, const char *name, int flags, const void *caller) {
    struct loader_state *state = loader_state(thread);
    if (!state->name_text.capacity)
        state->name_text = text_open(PATH_CAPACITY);
    text_truncate(&state->name_text, 0);
    text_add(&state->name_text, span_of(name));
    struct request *request = &state->request;
    *request = (struct request){.pending = true,
                                .flags = flags,
                                .name = state->name_text.bytes,
                                .caller = module_at(caller),
                                .start_ns = clock_monotonic_ns()};
    thread_ask_attention(thread);
    if (gpu_library_is_known(name) && load_is_worth_noting(request, false))
        load_note_request(thread, request, !strchr(name, '/') && !module_named(name) && !is_probe(request));
}

void load_end(struct thread *thread, void *handle, uint64_t start_ns) {
    struct request *request = &loader_state(thread)->request;
    loader_state(thread)->loading_since_ns = 0;
    load_note_duration(start_ns);
    if (!request->pending)
        return;
    if (!handle) {
        const char *error = dl_error_collect(thread);
        load_note_failure(thread, request, error ? error : "");
        return;
    }
    if (!module_of_handle(handle))
        scan(thread, request);
    if (module_of_handle(handle))
        load_note_success(request, module_of_handle(handle));
    request->pending = false;
}

void load_objects_appeared(struct thread *thread) {
    struct request *request = &loader_state(thread)->request;
    struct module *first_new = scan_while_locked(request->pending ? request : NULL);
    if (first_new && request->pending) {
        loader_state(thread)->loading_since_ns = request->start_ns;
        load_note_success(request, first_new);
    }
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
    load_note_duration(loader_state(thread)->loading_since_ns);
    loader_state(thread)->loading_since_ns = 0;
    if (!request->pending)
        return;
    const char *error = dl_error_collect(thread);
    if (error) {
        load_note_failure(thread, request, error);
        return;
    }
    struct module *module = module_named(request->name);
    if (!module)
        module = scan(thread, request);
    if (!module)
        module = find_by_alias(thread, request);
    if (module)
        load_note_success(request, module);
    request->pending = false;
}

/* With every file found, the loader can only have lacked a symbol, and it says which when it is asked again. */
static bool reload_libraries(struct thread *thread, const char *program) {
    struct folders searched = folders_for_file(NULL, NULL);
    struct text names = text_open(PATH_CAPACITY), path = text_open(PATH_CAPACITY);
    bool failed = false;
    dependencies_list_gpu(program, &searched, &names);
    for (struct span rest = {names.bytes, names.length}; rest.length && !failed; text_truncate(&path, 0)) {
        if (!folders_find(&searched, span_cut(&rest, '\0').text, &path))
            continue;
        load_begin(thread, path.bytes, RTLD_NOW, NULL);
        void *handle = NEXT(dlopen)(path.bytes, RTLD_NOW);
        load_end(thread, handle, 0);
        failed = !handle;
    }
    text_close(&path);
    text_close(&names);
    folders_close(&searched);
    return failed;
}

bool load_explain_program(struct thread *thread, const char *path) {
    struct text missing = text_open(PATH_CAPACITY), needed_by = text_open(PATH_CAPACITY);
    struct folders searched = folders_for_file(NULL, NULL);
    bool lacks_file = dependencies_find_missing(path, NULL, &searched, &missing, &needed_by);
    bool concerns_gpu = gpu_library_is_known(missing.bytes) || gpu_library_is_known(needed_by.bytes);
    if (lacks_file && concerns_gpu)
        load_note_missing(missing.bytes, needed_by.bytes, &searched);
    folders_close(&searched);
    text_close(&needed_by);
    text_close(&missing);
    return lacks_file ? concerns_gpu : reload_libraries(thread, path);
}
