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

/* Only among the options, which end at the first operand: the rest is the script's. */
static bool has_option(const char *patterns) {
    struct text line = text_open(PATH_CAPACITY);
    file_read("/proc/self/cmdline", &line);
    struct span rest = {line.bytes, line.length}, word = span_cut(&rest, '\0');
    bool found = false, is_option = true;
    while (rest.length && is_option && !found) {
        bool is_value = globs_match("-[oOX] --rcfile --init-file", ' ', word);
        word = span_cut(&rest, '\0');
        is_option = is_value || span_starts(word, "-");
        found = !is_value && globs_match(patterns, ' ', word);
    }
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
    if (has_option("[!-]*"))
        return false;
    bool reads_terminal = syscall(SYS_ioctl, STDIN_FILENO, TCGETS, &(struct termios){0}) == 0;
    return reads_terminal || has_option("-i -li -il");
}

static bool is_notebook_kernel(void) {
    return is_called("python*") && has_option("ipykernel ipykernel_launcher");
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
