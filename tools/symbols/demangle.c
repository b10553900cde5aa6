/*
 * libiberty refuses names over 1 KiB unless its limits are lifted, and kernels have names of 32 KB. Even within its
 * limits a crafted name takes exponential time. So it runs in a child process, which may die of a name.
 */
#include "tools/symbols/demangle.h"

#include "tools/base/alloc.h"
#include "tools/base/text.h"

#include <errno.h>
#include <libiberty/demangle.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LONGEST_NAME = 64 << 10,
    LONGEST_RESULT = 1 << 20,
    WORKER_STACK = 96 << 20,
    MICROSECONDS_PER_NAME = 200000,
    MOST_DEATHS = 10,
};

static struct {
    pid_t pid;
    int socket;
    unsigned deaths;
} worker;

static bool transfer(int socket, void *bytes, size_t size, bool sending) {
    for (char *at = bytes; size;) {
        ssize_t moved = sending ? send(socket, at, size, MSG_NOSIGNAL) : recv(socket, at, size, 0);
        if (moved < 0 && errno == EINTR)
            continue;
        if (moved <= 0)
            return false;
        at += moved;
        size -= (size_t)moved;
    }
    return true;
}

static bool send_text(int socket, struct span text) {
    return transfer(socket, &text.length, sizeof text.length, true) &&
           transfer(socket, (char *)text.text, text.length, true);
}

static bool receive_text(int socket, struct text *text) {
    size_t length;
    if (!transfer(socket, &length, sizeof length, false) || length > LONGEST_RESULT)
        return false;
    text->length = 0;
    text_reserve(text, length);
    text->length = length;
    return transfer(socket, text->bytes, length, false);
}

static void collect(const char *piece, size_t length, void *result) {
    if (((struct text *)result)->length + length > LONGEST_RESULT)
        _exit(0);
    text_add_span(result, (struct span){piece, length});
}

static _Noreturn void serve(int socket) {
    struct rlimit stack;
    sigset_t none;
    getrlimit(RLIMIT_STACK, &stack);
    stack.rlim_cur = stack.rlim_max < WORKER_STACK ? stack.rlim_max : WORKER_STACK;
    setrlimit(RLIMIT_STACK, &stack);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGVTALRM, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int file = 0; file <= STDERR_FILENO; file++)
        if (file != socket)
            close(file);
    for (struct text name = {0}, result = {0}; receive_text(socket, &name); result.length = 0) {
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = MICROSECONDS_PER_NAME}, NULL);
        int options = DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT;
        if (!cplus_demangle_v3_callback(text_string(&name), options, collect, &result))
            result.length = 0;
        if (!send_text(socket, text_span(&result)))
            break;
    }
    _exit(0);
}

static void stop_worker(void) {
    if (!worker.pid)
        return;
    shutdown(worker.socket, SHUT_RDWR);
    close(worker.socket);
    waitpid(worker.pid, NULL, 0);
    worker.pid = 0;
}

static bool start_worker(void) {
    int ends[2];
    if (worker.deaths == MOST_DEATHS || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    pid_t pid = fork();
    close(ends[pid != 0]);
    if (pid == 0)
        serve(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return false;
    }
    if (!worker.deaths)
        atexit(stop_worker);
    worker.pid = pid;
    worker.socket = ends[0];
    return true;
}

void demangler_start(void) {
    if (!worker.pid)
        start_worker();
}

char *name_demangle(const char *name) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct span mangled = span_of(name);
    if (!span_starts(mangled, "_Z") || mangled.length > LONGEST_NAME)
        return string_copy(name);
    struct text result = {0};
    pthread_mutex_lock(&lock);
    demangler_start();
    if (worker.pid && (!send_text(worker.socket, mangled) || !receive_text(worker.socket, &result))) {
        stop_worker();
        worker.deaths++;
        result.length = 0;
    }
    pthread_mutex_unlock(&lock);
    if (!result.length)
        text_add_span(&result, mangled);
    return text_take(&result);
}
