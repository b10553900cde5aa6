#include "tools/launch/explain.h"

#include "tools/launch/preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUEST "_GPUTRACE_EXPLAIN"

enum {
    EXIT_OF_THE_LOADER = 127
};

/* Returns the status of the second gputrace, or 0 if there is none. An empty path asks only whether the shim is in it.
 */
static int ask(const char *path) {
    int status = 0;
    pid_t pid = fork();
    if (pid == 0) {
        int nowhere = open("/dev/null", O_WRONLY);
        dup2(nowhere, STDOUT_FILENO);
        dup2(nowhere, STDERR_FILENO);
        setenv(REQUEST, path, 1);
        execl("/proc/self/exe", "gputrace", "run", (char *)NULL);
        _exit(EXIT_OF_THE_LOADER);
    }
    while (pid > 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

void explain_failed_start(const char *program, const struct child_result *child) {
    char *found =
        WIFEXITED(child->status) && WEXITSTATUS(child->status) == EXIT_OF_THE_LOADER ? find_program(program) : NULL;
    /* The loader takes $ORIGIN from the real file. */
    char *path = found ? realpath(found, NULL) : NULL;
    if (path)
        ask(path);
    free(path);
    free(found);
}

int explain_try_shim(void) {
    return ask("");
}

void explain_if_asked(void) {
    const char *path = getenv(REQUEST);
    if (!path)
        return;
    int (*explain)(const char *) = (int (*)(const char *))dlsym(RTLD_DEFAULT, "gputrace_explain_program");
    if (!explain)
        exit(EXIT_WITHOUT_SHIM);
    if (*path)
        explain(path);
    exit(EXIT_OF_THE_LOADER); /* which the trace records as the program's status */
}
