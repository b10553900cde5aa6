#include "tools/launch/epilogue.h"

#include "tools/base/clock.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LOOK_EVERY_NS = 50 * 1000 * 1000
};

static _Noreturn void perform(const struct epilogue *epilogue, const sigset_t *mask) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* it would replace the job's */
    epilogue->record(epilogue->context);
    if (epilogue->report) {
        sigprocmask(SIG_SETMASK, mask, NULL);
        epilogue->report(epilogue->context);
    }
    exit(0);
}

/* Nobody waits for a job that a shell has put in the background. */
static bool is_on_screen(void) {
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return isatty(STDERR_FILENO) && (foreground <= 0 || foreground == getpgrp());
}

/* By the clock, or in processor time where several threads read. */
static bool is_overdue(pid_t pid, int64_t start_ns) {
    clockid_t clock;
    struct timespec used = {0};
    if (clock_getcpuclockid(pid, &clock) == 0)
        clock_gettime(clock, &used);
    return used.tv_sec >= EPILOGUE_SECONDS || (clock_now_ns() - start_ns) / 1000000000 >= EPILOGUE_SECONDS;
}

/* Ctrl-Z stops gputrace as it stops any command. Every other signal is only ever taken and passed on. */
static sigset_t let_stops_through(void) {
    sigset_t taken;
    sigfillset(&taken);
    sigdelset(&taken, SIGTSTP);
    sigdelset(&taken, SIGTTIN);
    sigdelset(&taken, SIGTTOU);
    sigprocmask(SIG_SETMASK, &taken, NULL);
    return taken;
}

static enum epilogue_outcome supervise(pid_t pid, bool may_linger) {
    int64_t start_ns = clock_now_ns();
    sigset_t taken = let_stops_through();
    int status = -1;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        if (!(may_linger && is_on_screen()) && is_overdue(pid, start_ns)) {
            kill(pid, SIGKILL);
            waitpid(pid, NULL, 0);
            return EPILOGUE_TOO_SLOW;
        }
        int number = sigtimedwait(&taken, NULL, &(struct timespec){.tv_nsec = LOOK_EVERY_NS});
        if (number > 0 && number != SIGCHLD) {
            kill(pid, number);
            may_linger &= number == SIGWINCH || number == SIGCONT;
        }
    }
    return status == 0 ? EPILOGUE_DONE : EPILOGUE_BROKEN;
}

enum epilogue_outcome epilogue_run(const struct epilogue *epilogue, const struct child_result *job) {
    pid_t pid = fork();
    if (pid == 0)
        perform(epilogue, &job->mask);
    return pid < 0 ? EPILOGUE_BROKEN : supervise(pid, epilogue->report != NULL);
}

bool epilogue_can_speak(void) {
    struct pollfd stream = {.fd = STDERR_FILENO, .events = POLLOUT};
    return poll(&stream, 1, 0) == 1 && stream.revents == POLLOUT;
}
