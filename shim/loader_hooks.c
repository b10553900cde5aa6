/* The dl functions, as the program sees them. */
#include "common/api_rows.h"
#include "common/gpu_library.h"
#include "shim/base/clock.h"
#include "shim/bind/binding.h"
#include "shim/bind/loads.h"
#include "shim/bind/lookup.h"
#include "shim/bind/next.h"
#include "shim/bind/scan.h"
#include "shim/crash/crash.h"
#include "shim/frameworks/frameworks.h"
#include "shim/process/trace.h"
#include "shim/startup.h"
#include "shim/store/file.h"

#include <dlfcn.h>

struct hook {
    struct thread *thread;
    struct query query;
};

/* Fails if the call should go straight to the loader: the shim has not started, or is itself what led here. */
static bool hook_begin(struct hook *hook) {
    if (!shim_is_active)
        return false;
    if (*trace_owner_mark == TRACE_FORKED)
        shim_after_fork();
    hook->thread = thread_get();
    if (!hook->thread || loader_state(hook->thread)->in_hook)
        return false;
    loader_state(hook->thread)->in_hook = true;
    hook->query = thread_begin_query(hook->thread);
    return true;
}

static void hook_end(const struct hook *hook) {
    if (file_exists())
        crash_arm();
    thread_end_query(hook->thread, hook->query);
    loader_state(hook->thread)->in_hook = false;
}

/* For the calls that make the loader forget its last error. */
static bool hook_begin_call(struct hook *hook) {
    if (!hook_begin(hook))
        return false;
    load_settle(hook->thread);
    return true;
}

static void hook_end_call(const struct hook *hook) {
    hook_end(hook);
    dl_error_forget(hook->thread);
}

static void *dlopen_and_see(const char *name, int flags) {
    uint64_t start_ns = clock_monotonic_ns();
    void *handle = NEXT(dlopen)(name, flags);
    struct hook hook;
    if (hook_begin(&hook)) {
        dl_error_forget(hook.thread);
        load_end(hook.thread, handle, start_ns);
        hook_end(&hook);
    }
    return handle;
}

static bool begin_load(const char *name, int flags, const void *caller) {
    struct hook hook;
    if (!hook_begin_call(&hook))
        return false;
    /* What a library loads while the shim is asking it something is not the program's doing. */
    bool loads = name && *name && !(flags & RTLD_NOLOAD) && !hook.query.was_querying;
    if (loads)
        load_begin(hook.thread, name, flags, caller);
    hook_end_call(&hook);
    return loads;
}

/* Any other name is searched for on behalf of the caller, whom the loader tells by the return address. */
CALLED_FROM_ASSEMBLY void *choose_dlopen(const uint64_t *arguments, const void *caller) {
    const char *name = (const char *)arguments[0];
    bool can_call = begin_load(name, (int)arguments[1], caller) && strchr(name, '/') && !strchr(name, '$');
    return can_call ? dlopen_and_see : NEXT(dlopen);
}

CALLED_FROM_ASSEMBLY void *choose_dlmopen(const uint64_t *arguments, const void *caller) {
    begin_load(arguments[0] == LM_ID_BASE ? (const char *)arguments[1] : NULL, (int)arguments[2], caller);
    return NEXT(dlmopen);
}

/* cuDNN's dispatcher looks up its own names in its parts, and CUPTI has to see the driver itself. */
static bool gets_real_pointer(const struct module *caller, struct span name) {
    return caller && caller->library &&
           (dynamic_definition(&caller->dynamic, name) || span_is(gpu_library_stem(caller->soname), "libcupti"));
}

static void *look_up_and_wrap(const void *return_address, void *handle, const char *name, const char *version) {
    struct module *caller = module_at(return_address);
    void *real = lookup_as(handle == RTLD_DEFAULT || handle == RTLD_NEXT ? caller : NULL, handle, name, version);
    struct hook hook;
    if (!real || gets_real_pointer(caller, span_of(name)) || !hook_begin(&hook))
        return real;
    if (!module_at(real))
        scan(hook.thread, NULL);
    void *result = frameworks_wrap_symbol(name, binding_wrap(span_of(name), real));
    hook_end(&hook);
    return result;
}

static void *dlsym_and_wrap(void *handle, const char *name) {
    return look_up_and_wrap(__builtin_return_address(0), handle, name, NULL);
}

static void *dlvsym_and_wrap(void *handle, const char *name, const char *version) {
    return look_up_and_wrap(__builtin_return_address(0), handle, name, version);
}

static bool begin_lookup(void *handle, const char *name, const void *caller) {
    struct hook hook;
    if (!hook_begin_call(&hook))
        return false;
    bool is_scope = handle == RTLD_DEFAULT || handle == RTLD_NEXT;
    /* Another thread may have loaded it, and an object need not announce itself. */
    if (!is_scope && !module_of_handle(handle))
        scan(hook.thread, NULL);
    bool wanted = api_may_have(name) && binding_is_wanted(span_of(name)) && (handle != RTLD_NEXT || module_at(caller));
    wanted |= !is_scope && frameworks_want_symbol(name);
    hook_end_call(&hook);
    return wanted;
}

CALLED_FROM_ASSEMBLY void *choose_dlsym(const uint64_t *arguments, const void *caller) {
    return begin_lookup((void *)arguments[0], (const char *)arguments[1], caller) ? dlsym_and_wrap : NEXT(dlsym);
}

CALLED_FROM_ASSEMBLY void *choose_dlvsym(const uint64_t *arguments, const void *caller) {
    return begin_lookup((void *)arguments[0], (const char *)arguments[1], caller) ? dlvsym_and_wrap : NEXT(dlvsym);
}

static void before_other_call(void) {
    struct hook hook;
    if (hook_begin_call(&hook))
        hook_end_call(&hook);
}

EXPORTED int dlclose(void *handle) {
    before_other_call();
    int result = NEXT(dlclose)(handle);
    struct hook hook;
    if (hook_begin(&hook)) {
        scan(hook.thread, NULL);
        hook_end(&hook);
    }
    return result;
}

EXPORTED int dlinfo(void *handle, int request, void *argument) {
    before_other_call();
    return NEXT(dlinfo)(handle, request, argument);
}

EXPORTED char *dlerror(void) {
    struct hook hook;
    if (!hook_begin_call(&hook))
        return NEXT(dlerror)();
    dl_error_collect(hook.thread);
    hook_end(&hook);
    return dl_error_take(hook.thread);
}

EXPORTED int dladdr(const void *address, Dl_info *info) {
    return NEXT(dladdr)(binding_unwrap(address), info);
}

EXPORTED int dladdr1(const void *address, Dl_info *info, void **extra, int flags) {
    return NEXT(dladdr1)(binding_unwrap(address), info, extra, flags);
}
