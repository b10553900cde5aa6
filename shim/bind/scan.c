#include "shim/bind/scan.h"

#include "common/gpu_library.h"
#include "shim/bind/lazy.h"
#include "shim/bind/library.h"
#include "shim/bind/next.h"
#include "shim/bind/slots.h"

#include <dlfcn.h>

void (*scan_on_libraries)(void);
void (*scan_on_object)(struct module *module);
static bool libraries_changed;

static void on_unload(struct module *module) {
    lazy_slots_forget(module);
    library_unloaded(module);
    libraries_changed |= module->library != NULL;
}

static const char *requester_of(const struct module *module, const struct module *first_new,
                                const struct request *request) {
    if (module == first_new && request && request->caller)
        return request->caller->path;
    for (const struct module *other = first_new; other; other = other->next)
        if (dynamic_needs(&other->dynamic, module->soname))
            return other->path;
    return NULL;
}

struct module *scan_while_locked(const struct request *request) {
    struct module *first_new = modules_update(on_unload);
    for (struct module *module = first_new; module; module = module->next) {
        if (gpu_library_is_known(module->soname))
            library_loaded(module, requester_of(module, first_new, request));
        libraries_changed |= module->library != NULL;
    }
    if (first_new)
        lazy_slots_see(first_new);
    for (struct module *module = first_new; module; module = module->next)
        if (module->map != next_own_object())
            slots_swap(module, request && (request->flags & RTLD_DEEPBIND));
    for (struct module *module = first_new; module && scan_on_object; module = module->next)
        scan_on_object(module);
    if (EXCHANGE(libraries_changed, false))
        scan_on_libraries();
    return first_new;
}

struct scan_job {
    const struct request *request;
    struct module *first_new;
};

static __thread struct scan_job *job;

static void nothing(void) {}

/* The loader runs the resolver of an indirect function while it holds its lock. There is no other way to take it. */
CALLED_FROM_ASSEMBLY static void (*scan_as_resolver(void))(void) {
    struct scan_job *taken = job;
    job = NULL;
    if (taken)
        taken->first_new = scan_while_locked(taken->request);
    return nothing;
}

EXPORTED void gputrace_under_loader_lock(void) __attribute__((ifunc("scan_as_resolver")));

struct module *scan(struct thread *thread, const struct request *request) {
    struct scan_job wanted = {request, NULL};
    dl_error_collect(thread);
    job = &wanted;
    NEXT(dlsym)(RTLD_DEFAULT, "gputrace_under_loader_lock");
    job = NULL;
    dl_error_discard_own();
    return wanted.first_new;
}
