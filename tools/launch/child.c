#include "tools/launch/child.h"

#include "tools/base/alloc.h"
#include "tools/base/message.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const int forwarded[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,  SIGUSR1,
                                SIGUSR2, SIGALRM, SIGABRT, SIGWINCH, SIGCONT};

/* A pipe that closes on exec tells a command that could not start from one that exited with 127. */
static pid_t start(char *const *command, const sigset_t *mask, const struct sigaction *on_child) {
    int channel[2], error = 0;
    pid_t pid = pipe2(channel, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid < 0)
        fail("cannot start %s: %s", command[0], strerror(errno));
    if (pid == 0) {
        sigaction(SIGCHLD, on_child, NULL);
        sigprocmask(SIG_SETMASK, mask, NULL);
        execvp(command[0], command);
        error = errno;
        _exit(write(channel[1], &error, sizeof error) < 0 ? 126 : 127);
    }
    close(channel[1]);
    bool failed = read(channel[0], &error, sizeof error) == sizeof error;
    close(channel[0]);
    if (failed) {
        warn("cannot run %s: %s", command[0], strerror(error));
        exit(error == ENOENT ? 127 : 126);
    }
    return pid;
}

/* The terminal signals its whole foreground group, the child included. Only its hang-up goes to a leader alone. */
static bool child_missed(const siginfo_t *signal, pid_t child) {
    if (signal->si_code == SI_KERNEL)
        return signal->si_signo == SIGHUP && getsid(0) == getpid();
    return signal->si_pid != child;
}

struct child_result child_run(char *const *command) {
    sigset_t awaited, before;
    struct sigaction on_child;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    for (size_t i = 0; i < COUNT_OF(forwarded); i++)
        sigaddset(&awaited, forwarded[i]);
    sigprocmask(SIG_BLOCK, &awaited, &before);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &on_child);

    struct child_result child = {.pid = start(command, &before, &on_child)};
    while (waitpid(child.pid, &child.status, WNOHANG) == 0) {
        siginfo_t signal;
        if (sigwaitinfo(&awaited, &signal) > 0 && signal.si_signo != SIGCHLD && child_missed(&signal, child.pid))
            kill(child.pid, signal.si_signo);
    }
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    child.end_monotonic_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;

    /* Signals that came with the child's end were meant for it. Later ones can interrupt the summary. */
    while (sigtimedwait(&awaited, NULL, &(struct timespec){0}) > 0)
        continue;
    sigprocmask(SIG_SETMASK, &before, NULL);
    signal(SIGPIPE, SIG_IGN);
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
