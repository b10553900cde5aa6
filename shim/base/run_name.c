#include "shim/base/run_name.h"

#include "shim/base/clock.h"
#include "shim/base/files.h"
#include "shim/base/pages.h"
#include "shim/base/peek.h"
#include "shim/base/process_id.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <termios.h>

#define VARIABLE "GPUTRACE_RUN="
#define MADE_UP "auto-"

enum {
    AUXILIARY_VECTOR_WORDS = 128
};

/* Not setenv, which a shell may define itself. Some programs expect the auxiliary vector after the array. */
static void environment_put(const char *entry) {
    size_t count = 0;
    for (; environ[count]; count++)
        if (span_starts(span_of(environ[count]), VARIABLE)) {
            environ[count] = (char *)entry;
            return;
        }
    char **longer = arena_allocate((count + 2 + AUXILIARY_VECTOR_WORDS) * sizeof *longer);
    if (!longer)
        return;
    memcpy(longer, environ, count * sizeof *longer);
    longer[count] = (char *)entry;
    peek(NULL, longer + count + 2, environ + count + 1, AUXILIARY_VECTOR_WORDS * sizeof *longer);
    environ = longer;
}

static bool has_argument(const char *patterns) {
    struct text line = text_open(PATH_CAPACITY);
    file_read("/proc/self/cmdline", &line);
    struct span rest = {line.bytes, line.length};
    bool found = false;
    for (span_cut(&rest, '\0'); rest.length && !found;)
        found = globs_match(patterns, ' ', span_cut(&rest, '\0'));
    text_close(&line);
    return found;
}

static bool is_called(const char *patterns) {
    struct span name = span_of(program_invocation_short_name);
    if (span_starts(name, "-")) /* a login shell */
        span_cut(&name, '-');
    return globs_match(patterns, ' ', name);
}

static bool is_interactive_shell(void) {
    if (!is_called("sh bash dash ash zsh fish ksh mksh csh tcsh nu"))
        return false;
    if (has_argument("-c -[!-]*c -c[a-z]*"))
        return false;
    bool reads_terminal = syscall(SYS_ioctl, STDIN_FILENO, TCGETS, &(struct termios){0}) == 0;
    return has_argument("-i -[!-]*i -il --rcfile --init-file") || (reads_terminal && !has_argument("[!-]*"));
}

static bool is_notebook_kernel(void) {
    return is_called("python*") && has_argument("ipykernel ipykernel_launcher");
}

/* Each command that is typed is a run of its own, and so is each kernel of a notebook server. */
const char *run_name_choose(const char *inherited) {
    if (inherited && !span_starts(span_of(inherited), MADE_UP))
        return inherited;
    bool is_shell = is_interactive_shell();
    if (inherited && !is_shell && !is_notebook_kernel())
        return inherited;
    static char unset[] = VARIABLE; /* bash writes to its environment */
    char buffer[64];
    struct text text = text_in(buffer, sizeof buffer);
    text_format(&text, VARIABLE MADE_UP "%lx-%d", clock_realtime_ns(), process_id());
    const char *entry = arena_intern(span_of(buffer));
    if (*entry && (!is_shell || inherited))
        environment_put(is_shell ? unset : entry);
    return *entry ? entry + strlen(VARIABLE) : "";
}
