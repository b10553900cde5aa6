#include "tools/launch/relay.h"

#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    SWEEP_MS = 30 /* Slurm, systemd and pkill signal the processes of a job one after another */
};

static sigset_t set_of(int number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    return only;
}

static bool is_pending(int number) {
    sigset_t pending;
    return sigpending(&pending) == 0 && sigismember(&pending, number);
}

static bool take_pending(int number, siginfo_t *signal) {
    sigset_t only = set_of(number);
    return sigtimedwait(&only, signal, &(struct timespec){0}) > 0;
}

/* This changes nothing, but needs the lock that the kernel holds while it signals a group's members. */
static void await_group_delivery(void) {
    setpgid(0, getpgrp());
}

static bool was_sent_to_all(struct witness *witness, const siginfo_t *signal) {
    int number = signal->si_signo;
    await_group_delivery();
    if (!witness_saw(witness, signal, is_pending(number) ? 0 : SWEEP_MS))
        return false;
    /* `timeout` signals its child and then the group. Ordinary signals that come together count as one. */
    await_group_delivery();
    for (siginfo_t twin; number < SIGRTMIN && number != SIGCHLD && take_pending(number, &twin);)
        witness_saw(witness, &twin, 0);
    return true;
}

static bool is_stop(int number) {
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* A stop and a SIGCONT cancel each other, in the witness too, as when `bg` wakes a job that then reads the terminal. */
static bool is_overtaken(int number) {
    if (is_stop(number))
        return is_pending(SIGCONT);
    return number == SIGCONT && (is_pending(SIGTSTP) || is_pending(SIGTTIN) || is_pending(SIGTTOU));
}

static void pass_on(pid_t job, struct witness *witness, const siginfo_t *signal) {
    bool is_queued = signal->si_code == SI_QUEUE, to_all = !is_queued && was_sent_to_all(witness, signal);
    pid_t group = getpgid(job);
    if (signal->si_pid == job || (to_all && group == getpgrp()) || is_overtaken(signal->si_signo))
        return;
    if (is_queued)
        sigqueue(job, signal->si_signo, signal->si_value);
    else /* Started directly, a job that made a group of its own would still be in the one that was signalled. */
        kill(to_all && group == job ? -job : job, signal->si_signo);
}

static bool has_moved_on(pid_t job) {
    siginfo_t change = {0};
    return waitid(P_PID, (id_t)job, &change, WCONTINUED | WEXITED | WNOHANG | WNOWAIT) != 0 || change.si_pid;
}

/* The shell waits for gputrace to stop. The signal is raised first, so that a SIGCONT from then on cancels it. */
static void stop_with(pid_t job, int number) {
    sigset_t only = set_of(number);
    if (is_pending(SIGCONT))
        return;
    raise(number);
    if (has_moved_on(job)) {
        take_pending(number, NULL);
        return;
    }
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

int relay_until_end(pid_t job, struct witness *witness) {
    sigset_t all;
    sigfillset(&all);
    /* Whoever stops only the job will continue only the job, so gputrace stops only if it was asked to as well. */
    int asked_to_stop = 0;
    bool is_stopped = false;
    for (;;) {
        siginfo_t signal;
        for (int status; waitpid(job, &status, WNOHANG | WUNTRACED | WCONTINUED) == job;) {
            if (WIFEXITED(status) || WIFSIGNALED(status))
                return status;
            is_stopped = WIFSTOPPED(status);
        }
        if (is_stopped && asked_to_stop) {
            stop_with(job, asked_to_stop);
            asked_to_stop = 0;
        }
        int number = sigwaitinfo(&all, &signal);
        if (number < 0 || (number == SIGCHLD && signal.si_code > 0))
            continue;
        if (is_stop(number) || number == SIGCONT)
            asked_to_stop = number == SIGCONT ? 0 : number;
        pass_on(job, witness, &signal);
    }
}
