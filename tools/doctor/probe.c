#include "tools/doctor/probe.h"

#include "common/span.h"
#include "tools/base/alloc.h"
#include "tools/base/clock.h"
#include "tools/base/message.h"
#include "tools/launch/folder.h"
#include "tools/launch/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LONGEST_LINE = 1000,
    PATIENCE_AFTER_KILL_NS = 2000000000 /* a process that is stuck in the driver cannot be killed */
};

static struct probe_place the_place;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position) {
    (void)status, (void)type, (void)position;
    remove(path);
    return 0;
}

static void remove_scratch(void) {
    nftw(the_place.scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void prepare_environment(const char *traces) {
    static const char *const hindrances[] = {"GPUTRACE_INCLUDE", "GPUTRACE_EXCLUDE", "GPUTRACE_PAUSED"};
    for (size_t i = 0; i < COUNT_OF(hindrances); i++)
        unsetenv(hindrances[i]);
    setenv("GPUTRACE_DIR", traces, 1);
    setenv("GPUTRACE_TIMING", "off", 1);
    setenv("GPUTRACE_QUIET", "1", 1);
    /* These frameworks would take most of a GPU that others may be using. */
    setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false", 1);
    setenv("TF_FORCE_GPU_ALLOW_GROWTH", "true", 1);
    preload_shim();
}

const struct probe_place *probe_place_open(const char *traces, int64_t limit_ns) {
    const char *temporary = getenv("TMPDIR");
    temporary = temporary && *temporary ? temporary : "/tmp";
    char *scratch = string_format("%s/gputrace-doctor-XXXXXX", temporary);
    if (!mkdtemp(scratch))
        fail("cannot make a folder in %s: %s. Set TMPDIR to another.", temporary, strerror(errno));
    the_place = (struct probe_place){scratch, string_format("%s/report", scratch), traces ? traces : scratch, limit_ns};
    atexit(remove_scratch);
    int error = folder_probe(the_place.traces);
    if (error)
        fail("nothing can be recorded in %s: %s", the_place.traces, strerror(error));
    prepare_environment(the_place.traces);
    return &the_place;
}

static _Noreturn void become(char *const *command, const char *output, const sigset_t *mask) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(open(output, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), STDOUT_FILENO);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(command[0], command);
    dprintf(STDERR_FILENO, "%s\n", strerror(errno));
    _exit(127);
}

/* False if the time ran out. A signal that ends gputrace ends the probe first. */
static bool wait_for(struct child_result *child, const sigset_t *awaited, int64_t limit_ns) {
    for (int64_t start = clock_now_ns(), left; waitpid(child->pid, &child->status, WNOHANG) != child->pid;) {
        if ((left = limit_ns - (clock_now_ns() - start)) <= 0)
            return false;
        int number = sigtimedwait(awaited, NULL, &(struct timespec){left / 1000000000, left % 1000000000});
        if (number > 0 && number != SIGCHLD) {
            kill(-child->pid, SIGKILL);
            remove_scratch();
            exit(child_imitate_ending(&(struct child_result){.status = W_EXITCODE(0, number)}));
        }
    }
    return true;
}

static sigset_t awaited_signals(void) {
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct sigaction action;
        if (sigaction(endings[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&awaited, endings[i]);
    }
    return awaited;
}

static void run_child(struct probe *probe, char *const *command, const char *output, int64_t limit_ns) {
    sigset_t awaited = awaited_signals(), before;
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, &before);
    pid_t pid = probe->child.pid = fork();
    if (pid < 0)
        fail("cannot start %s: %s", command[0], strerror(errno));
    if (pid == 0)
        become(command, output, &before);
    setpgid(pid, pid);
    probe->timed_out = !wait_for(&probe->child, &awaited, limit_ns);
    probe->child.end_monotonic_ns = (uint64_t)clock_now_ns();
    if (probe->timed_out) {
        kill(-pid, SIGKILL);
        wait_for(&probe->child, &awaited, PATIENCE_AFTER_KILL_NS);
        probe->child.status = W_EXITCODE(0, SIGKILL);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
}

/* The rest of the last line that starts with `key`, or NULL. */
static char *last_line(const char *path, const char *key) {
    FILE *file = fopen(path, "re");
    char *line = NULL, *found = NULL;
    for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        if (*line && span_starts(span_of(line), key)) {
            free(found);
            found = string_format("%.*s", LONGEST_LINE, line + strlen(key));
        }
    }
    if (file)
        fclose(file);
    free(line);
    return found;
}

struct probe probe_run(const struct probe_place *place, char *const *command) {
    struct probe probe = {.run_name = string_format("doctor-%d-%lld", (int)getpid(), (long long)clock_now_ns())};
    char *output = string_format("%s/output", place->scratch);
    setenv("GPUTRACE_RUN", probe.run_name, 1);
    unlink(place->report);
    run_child(&probe, command, output, place->limit_ns);
    probe.version = last_line(place->report, "version ");
    probe.works = last_line(place->report, "works ");
    probe.failed = last_line(place->report, "failed ");
    probe.cpu_only = last_line(place->report, "cpu-only ");
    probe.last_output = last_line(output, "");
    free(output);
    return probe;
}

bool probe_succeeded(const struct probe *probe) {
    return probe->works && probe->child.status == 0;
}

void probe_free(struct probe *probe) {
    free(probe->run_name);
    free(probe->version);
    free(probe->works);
    free(probe->failed);
    free(probe->cpu_only);
    free(probe->last_output);
}
