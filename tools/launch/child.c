#include "tools/launch/child.h"

#include "tools/base/message.h"
#include "tools/launch/relay.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* What the command inherits in place of gputrace's own settings. */
struct inheritance {
    sigset_t mask;
    struct sigaction on_child;
};

static _Noreturn void become(char *const *command, const struct inheritance *inheritance, int channel) {
    char go;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (read(channel, &go, sizeof go) != sizeof go)
        _exit(126);
    sigaction(SIGCHLD, &inheritance->on_child, NULL);
    sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
    execvp(command[0], command);
    int error = errno;
    _exit(write(channel, &error, sizeof error) < 0 ? 126 : 127);
}

/* The channel holds the command back until there is a witness. It closes on exec, or else brings the error. */
static pid_t start(char *const *command, const struct inheritance *inheritance, struct witness *witness) {
    int channel[2], error = 0;
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) == 0 ? fork() : -1;
    if (pid < 0)
        fail("cannot start %s: %s", command[0], strerror(errno));
    close(channel[pid == 0 ? 0 : 1]);
    if (pid == 0)
        become(command, inheritance, channel[1]);
    *witness = witness_start(pid, command);
    bool failed = send(channel[0], "", 1, MSG_NOSIGNAL) == 1 && read(channel[0], &error, sizeof error) == sizeof error;
    close(channel[0]);
    if (failed) {
        witness_stop(witness);
        warn("cannot run %s: %s", command[0], strerror(error));
        exit(error == ENOENT ? 127 : 126);
    }
    return pid;
}

struct child_result child_run(char *const *command) {
    struct inheritance inheritance;
    struct witness witness;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &inheritance.mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inheritance.on_child);

    struct child_result child = {.pid = start(command, &inheritance, &witness), .mask = inheritance.mask};
    child.status = relay_until_end(child.pid, &witness);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    child.end_monotonic_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    witness_stop(&witness);

    /* Signals that came with the child's end were meant for it. Later ones can interrupt the summary. */
    while (sigtimedwait(&all, NULL, &(struct timespec){0}) > 0)
        continue;
    return child;
}

int child_imitate_ending(const struct child_result *child) {
    if (!WIFSIGNALED(child->status))
        return WEXITSTATUS(child->status);
    int number = WTERMSIG(child->status);
    sigset_t only;
    fflush(NULL);
    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    sigemptyset(&only);
    sigaddset(&only, number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    return 128 + number;
}
