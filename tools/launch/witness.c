#include "tools/launch/witness.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define TITLE "witness"

enum {
    LONGEST_SILENCE_MS = 5000
};

struct question {
    int number, patience_ms;
    pid_t sender;
};

/* `pkill gputrace` must miss the witness as it misses the job, and `pkill -f train.py` must hit both. */
static void take_title(char *const *command) {
    char *start = program_invocation_name;
    prctl(PR_SET_NAME, TITLE);
    if (command[0] < start + sizeof TITLE)
        return;
    memset(start, ' ', (size_t)(command[0] - start));
    memcpy(start, TITLE, sizeof TITLE - 1);
}

static bool take_signal(const struct question *question) {
    sigset_t only;
    siginfo_t signal;
    sigemptyset(&only);
    sigaddset(&only, question->number);
    struct timespec patience = {.tv_nsec = question->patience_ms * 1000000L};
    for (int taken; (taken = sigtimedwait(&only, &signal, &patience)) > 0 || errno == EINTR;)
        if (taken > 0 && signal.si_pid == question->sender)
            return true;
    return false;
}

static _Noreturn void serve(int channel, pid_t job) {
    struct question question;
    while (recv(channel, &question, sizeof question, MSG_WAITALL) == sizeof question) {
        bool saw = take_signal(&question);
        send(channel, &saw, sizeof saw, MSG_NOSIGNAL);
    }
    /* The job's parent-death signal does the same, but the kernel clears that when the job changes its user. */
    kill(job, SIGKILL);
    _exit(0);
}

struct witness witness_start(pid_t job, char *const *command) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return (struct witness){-1, -1};
    struct witness witness = {fork(), ends[0]};
    if (witness.pid == 0) {
        close(ends[0]);
        take_title(command);
        serve(ends[1], job);
    }
    close(ends[1]);
    if (witness.pid < 0)
        close(ends[0]);
    return witness;
}

void witness_stop(struct witness *witness) {
    if (witness->pid < 0)
        return;
    kill(witness->pid, SIGKILL);
    waitpid(witness->pid, NULL, 0);
    close(witness->channel);
    witness->pid = -1;
}

bool witness_saw(struct witness *witness, const siginfo_t *signal, int patience_ms) {
    struct question question = {signal->si_signo, patience_ms, signal->si_pid};
    struct pollfd answer = {.fd = witness->channel, .events = POLLIN};
    bool saw = false;
    if (witness->pid < 0)
        return false;
    /* SIGSTOP may have gone to the group, and SIGCONT to gputrace alone. */
    siginfo_t stop = {0};
    if (waitid(P_PID, (id_t)witness->pid, &stop, WSTOPPED | WNOHANG | WNOWAIT) == 0 && stop.si_pid)
        kill(witness->pid, SIGCONT);
    if (send(witness->channel, &question, sizeof question, MSG_NOSIGNAL) != sizeof question ||
        poll(&answer, 1, LONGEST_SILENCE_MS) != 1 || recv(witness->channel, &saw, sizeof saw, 0) != sizeof saw)
        witness_stop(witness);
    return saw;
}
