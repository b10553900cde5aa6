/* Notes how the process ends: by exit, by _exit, or by becoming another program. */
#include "shim/exit_hooks.h"

#include "shim/bind/loads.h"
#include "shim/bind/next.h"
#include "shim/crash/crash.h"
#include "shim/crash/masks.h"
#include "shim/process/host_memory.h"
#include "shim/process/trace.h"
#include "shim/startup.h"
#include "shim/store/file.h"
#include "shim/store/outbox.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

extern void *__dso_handle;
/* Since glibc 2.18. */
__attribute__((weak)) int __cxa_thread_atexit_impl(void (*destructor)(void *), void *argument, void *object);

static void before_exit(int status) {
    if (!shim_is_active || !trace_is_ours())
        return;
    crash_before_exit();
    if (status && file_exists())
        host_memory_sample(0);
    trace_set_ending(ENDING_EXIT, status & 0xff);
    file_give_back_crash_area();
}

/* Registered before main, so it runs after the program's own handlers and the libraries' destructors. */
static void after_exit_handlers(int status, void *unused) {
    (void)unused;
    struct thread *thread = thread_current;
    if (trace_is_ours())
        outbox_close();
    if (thread && !thread->busy && trace_is_ours()) {
        struct query query = thread_begin_query(thread);
        load_settle(thread);
        if (thread->lane)
            lane_flush(thread->lane);
        thread_end_query(thread, query);
    }
    if (file_exists() && trace_is_ours())
        lanes_flush_idle();
    before_exit(status);
}

static void mark_exiting(void *unused) {
    (void)unused;
    crash_mark_exiting();
    if (!file_exists() || !trace_is_ours())
        return;
    int saved_errno = errno;
    struct note note = note_begin(NOTE(exiting));
    trace_note(&note);
    errno = saved_errno;
}

void exit_hooks_start(void) {
    on_exit(after_exit_handlers, NULL);
    /* The main thread's thread-local destructors are the first thing that exit runs. */
    if (__cxa_thread_atexit_impl)
        __cxa_thread_atexit_impl(mark_exiting, NULL, &__dso_handle);
}

EXPORTED void _exit(int status) {
    before_exit(status);
    NEXT(_exit)(status);
    __builtin_unreachable();
}

EXPORTED void _Exit(int status) {
    before_exit(status);
    NEXT(_Exit)(status);
    __builtin_unreachable();
}

static void *before_exec(enum next_function function) {
    masks_reveal_until_next_call(false);
    if (shim_is_active && trace_is_ours()) {
        trace_set_ending(ENDING_EXEC, 0);
        file_give_back_crash_area();
    }
    return next_function(function);
}

static int after_failed_exec(int result) {
    int saved_errno = errno;
    if (shim_is_active)
        trace_set_ending(ENDING_UNKNOWN, 0);
    errno = saved_errno;
    return result;
}

#define EXEC(name, ...) after_failed_exec(((__typeof__(&(name)))before_exec(NEXT_##name))(__VA_ARGS__))

EXPORTED int execv(const char *path, char *const arguments[]) {
    return EXEC(execv, path, arguments);
}

EXPORTED int execvp(const char *file, char *const arguments[]) {
    return EXEC(execvp, file, arguments);
}

EXPORTED int execve(const char *path, char *const arguments[], char *const environment[]) {
    return EXEC(execve, path, arguments, environment);
}

EXPORTED int execvpe(const char *file, char *const arguments[], char *const environment[]) {
    return EXEC(execvpe, file, arguments, environment);
}

EXPORTED int fexecve(int descriptor, char *const arguments[], char *const environment[]) {
    return EXEC(fexecve, descriptor, arguments, environment);
}

/* C cannot pass on a list of arguments, so a failure of these three shows only in what the process does next. */
CALLED_FROM_ASSEMBLY void *choose_execl(void) {
    return before_exec(NEXT_execl);
}

CALLED_FROM_ASSEMBLY void *choose_execle(void) {
    return before_exec(NEXT_execle);
}

CALLED_FROM_ASSEMBLY void *choose_execlp(void) {
    return before_exec(NEXT_execlp);
}
