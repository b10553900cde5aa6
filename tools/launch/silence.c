#include "tools/launch/silence.h"

#include "common/beacon.h"
#include "tools/base/message.h"
#include "tools/launch/explain.h"
#include "tools/launch/folder.h"
#include "tools/render/terminal.h"
#include "tools/render/units.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SHELL_SIGNAL_BASE = 128
};

int silence_listen(const char *run_name) {
    struct sockaddr_un address = beacon_address(run_name);
    int listener = socket(AF_UNIX, BEACON_TYPE, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) == 0)
        return listener;
    close(listener);
    return -1;
}

/* The signal that the job crashed with, by its own status or as a shell passes that on; or 0. */
static int crash_signal(int status) {
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - SHELL_SIGNAL_BASE;
    bool is_crash = number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
                    number == SIGABRT || number == SIGTRAP || number == SIGSYS;
    return is_crash ? number : 0;
}

static bool blame_shim(const char *program) {
    int status = explain_try_shim();
    if (WIFSIGNALED(status) && crash_signal(status))
        warn("nothing was recorded, because the tracer crashes on this machine: even an empty program dies of %s with "
             "LD_PRELOAD=%s. Run %s without gputrace, and please report this.",
             unit_signal(WTERMSIG(status)).text, getenv("LD_PRELOAD"), program);
    else if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_WITHOUT_SHIM)
        warn("nothing was recorded, because the tracer does not load with LD_PRELOAD=%s. Install gputrace again.",
             getenv("LD_PRELOAD"));
    else
        return false;
    return true;
}

static void print_no_activity(const char *program, const char *folder) {
    struct terminal terminal = terminal_open(stderr);
    terminal_line(&terminal, STYLE_WARNING, "gputrace: no GPU activity: %s left no trace in %s.", program, folder);
    terminal_line(&terminal, STYLE_PLAIN,
                  "  It may be a build without CUDA, or may have ended before it loaded a GPU library.");
    terminal_line(&terminal, STYLE_PLAIN,
                  "  Work that it starts through sudo, ssh or a container does not inherit LD_PRELOAD.");
}

void silence_explain(int listener, const char *program, const struct child_result *job, const char *folder) {
    int error = folder_probe(folder);
    if (recv(listener, &(char){0}, 1, 0) == 1)
        warn("%s began a trace in %s, but it was deleted, moved or damaged before the job ended. Name a folder that "
             "the job leaves alone with --dir.",
             program, folder);
    else if (error)
        warn("nothing could be recorded in %s: %s. Name another folder with --dir.", folder, strerror(error));
    else if (blame_shim(program))
        return;
    else if (crash_signal(job->status))
        warn("%s crashed with %s before any trace was begun. If it runs without gputrace, the tracer is to blame: "
             "please report that.",
             program, unit_signal(crash_signal(job->status)).text);
    else
        print_no_activity(program, folder);
}
