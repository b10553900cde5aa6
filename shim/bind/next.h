/* The libc functions that the shim stands in for, as the program would have reached them without it. */
#pragma once

#include "shim/base/guest.h"

#include "shim/arch/frame.h"

#include <link.h>
#include <stdbool.h>

/* clang-format off */
#define FOR_EACH_NEXT(X) \
    X(dlopen) X(dlmopen) X(dlsym) X(dlvsym) X(dlclose) X(dlerror) X(dlinfo) X(dladdr) X(dladdr1) \
    X(sigaction) X(__sigaction) X(signal) X(bsd_signal) X(ssignal) X(sysv_signal) X(__sysv_signal) X(sigset) \
    X(sigignore) X(siginterrupt) X(sigaltstack) X(pthread_create) X(_exit) X(_Exit) \
    X(getenv) X(setenv) X(putenv) X(unsetenv) \
    X(execl) X(execle) X(execlp) X(execv) X(execve) X(execvp) X(execvpe) X(fexecve) \
    X(sigprocmask) X(pthread_sigmask) X(posix_spawn) X(posix_spawnp) X(system) X(popen) X(__sigsetjmp) \
    X(sigsuspend) X(ppoll) X(pselect) X(epoll_pwait) \
    X(wait) X(waitpid) X(wait3) X(wait4) X(waitid) X(kill) X(killpg) \
    X(setuid) X(seteuid) X(setreuid) X(setresuid) X(setfsuid) X(chroot) X(dup2) X(dup3)

#define NEXT_ID(name) NEXT_##name,
#define NEXT_HOOK_ID(name, chooser) NEXT_##name,
enum next_function { FOR_EACH_NEXT(NEXT_ID) FOR_EACH_MASK_USER(NEXT_HOOK_ID) FOR_EACH_LONG_JUMP(NEXT_HOOK_ID) NEXT_COUNT };
/* clang-format on */

/* Works at any time, also before the shim or libc has started. */
void *next_function(enum next_function function);
#define NEXT(name) ((__typeof__(&(name)))next_function(NEXT_##name))

/* NEXT_COUNT if the shim has no function of that name. */
enum next_function next_function_named(const char *name);

struct link_map *next_first_object(void);
struct link_map *next_own_object(void);
