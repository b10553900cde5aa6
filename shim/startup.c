/* Starts the shim and ties its parts together. */
#include "shim/startup.h"

#include "shim/base/settings.h"
#include "shim/bind/load_notes.h"
#include "shim/bind/loads.h"
#include "shim/bind/next.h"
#include "shim/bind/proc_address.h"
#include "shim/bind/scan.h"
#include "shim/call.h"
#include "shim/child_hooks.h"
#include "shim/crash/crash.h"
#include "shim/crash/report.h"
#include "shim/crash/stacks.h"
#include "shim/device/device.h"
#include "shim/device/readings.h"
#include "shim/exit_hooks.h"
#include "shim/frameworks/frameworks.h"
#include "shim/process/process.h"
#include "shim/process/trace.h"
#include "shim/record/arguments.h"
#include "shim/record/kinds.h"
#include "shim/stacks/python_threads.h"
#include "shim/stacks/site.h"
#include "shim/timing/timing.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

bool shim_is_active;

void shim_after_fork(void) {
    int saved_errno = errno;
    locks_after_fork();
    trace_after_fork();
    threads_after_fork();
    kinds_after_fork();
    sites_after_fork();
    python_threads_after_fork();
    frameworks_after_fork();
    crash_after_fork();
    device_after_fork();
    timing_after_fork();
    errno = saved_errno;
}

static void end_thread(struct thread *thread) {
    sites_end_thread(thread);
    load_settle(thread);
    loader_state_release(thread);
    device_thread_ends(thread);
    alternate_stack_release(thread);
}

static void libraries_changed(void) {
    device_libraries_changed();
    crash_arm();
}

/* No GPU library need have loaded yet, and reading a stack can fault. */
static uint32_t site_of_failed_load(void) {
    crash_arm();
    return site_of_this_thread();
}

static bool in_loaded_object(const void *address) {
    return module_at(address) != NULL;
}

static bool is_first_copy(void) {
    for (const struct link_map *map = next_first_object(); map != next_own_object(); map = map->l_next) {
        struct dynamic dynamic = dynamic_of(map);
        if (dynamic_definition(&dynamic, span_of("gputrace_under_loader_lock")))
            return false;
    }
    return true;
}

/* Other objects' constructors can come first, so the first of their start-up hooks starts the shim. */
static void start(void) {
    static bool tried;
    if (tried)
        return;
    tried = true;
    if (!is_first_copy())
        return;
    clock_start();
    settings_read();
    trace_start();
    report_record_calls = call_record_crash;
    threads_start(end_thread);
    python_threads_start();
    observer_add(&proc_address_observer);
    device_add_observers();
    timing_add_observers();
    observer_add(&reading_observer);
    arguments_in_loaded_object = in_loaded_object;
    scan_on_libraries = libraries_changed;
    load_site_of_caller = site_of_failed_load;
    frameworks_start();
    pthread_atfork(NULL, NULL, shim_after_fork);
    exit_hooks_start();
    child_hooks_start();
    shim_is_active = true;
    scan_while_locked(NULL);
}

__attribute__((constructor)) static void construct(void) {
    int saved_errno = errno;
    start();
    errno = saved_errno;
}

/* Every object's _init calls this if it exists: after relocation, before constructors, under the loader's lock. */
EXPORTED void __gmon_start__(void) {
    int saved_errno = errno;
    /* An object that does not depend on libc can start before it. The name is the last thing that libc sets up. */
    if (program_invocation_name && *program_invocation_name)
        start();
    if (shim_is_active && *trace_owner_mark == TRACE_FORKED)
        shim_after_fork();
    struct thread *thread = shim_is_active ? thread_get() : NULL;
    if (thread) {
        struct query query = thread_begin_query(thread);
        load_objects_appeared(thread);
        thread_end_query(thread, query);
    }
    errno = saved_errno;
}

/* AddressSanitizer otherwise refuses to start behind a preloaded library. A program's own definition wins. */
EXPORTED const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}

/* For `gputrace run`: a program that lacks a library dies before the shim starts, so this writes its trace. */
EXPORTED int gputrace_explain_program(const char *path) {
    process_facts.program = path;
    struct thread *thread = shim_is_active ? thread_get() : NULL;
    return thread && load_explain_program(thread, path);
}
