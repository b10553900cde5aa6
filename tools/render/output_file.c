#include "tools/render/output_file.h"

#include "common/format.h"
#include "common/gpu_library.h"
#include "tools/base/alloc.h"
#include "tools/base/message.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *given_path;
static char *final_path;
static char *volatile draft_path;

static _Noreturn void fail_to_write(void) {
    fail("cannot write %s: %s", given_path, strerror(errno));
}

static void remove_draft(void) {
    if (draft_path)
        unlink(draft_path);
}

static void on_signal(int number) {
    remove_draft();
    raise(number);
}

static void guard_draft(void) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND}, old;
    static bool is_guarded;
    if (is_guarded)
        return;
    is_guarded = true;
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
    signal(SIGXFSZ, SIG_IGN); /* the write then fails, with a reason */
    atexit(remove_draft);
}

static bool is_stream(const char *path) {
    struct stat status;
    return strcmp(path, "-") == 0 || (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

static mode_t mode_for(const char *path) {
    struct stat status;
    mode_t mask = umask(0);
    umask(mask);
    return stat(path, &status) == 0 ? status.st_mode & 0777 : 0666 & ~mask;
}

static const char *begin(const char *path, bool is_trace) {
    struct stat status;
    given_path = path;
    if (is_stream(path))
        fail("cannot write %s: this format needs a regular file", path);
    /* What a link leads to is replaced, never the link, which may be /dev/stdout. */
    if (!(final_path = lstat(path, &status) == 0 ? realpath(path, NULL) : string_copy(path)))
        fail_to_write();
    const char *name = path_base(final_path), *suffix = strrchr(name, '.');
    if (!is_trace && suffix && strcmp(suffix, TRACE_SUFFIX) == 0)
        fail("will not write %s: that is the name of a trace", path);
    char *draft = string_format("%.*s.gputrace-XXXXXX", (int)(name - final_path), final_path);
    guard_draft();
    int descriptor = mkstemp(draft);
    if (descriptor < 0)
        fail_to_write();
    draft_path = draft;
    close(descriptor);
    return draft;
}

const char *output_begin(const char *path) {
    return begin(path, false);
}

const char *output_begin_trace(const char *path) {
    return begin(path, true);
}

void output_commit(void) {
    char *draft = draft_path;
    chmod(draft, mode_for(final_path));
    if (rename(draft, final_path) != 0)
        fail_to_write();
    draft_path = NULL;
    free(draft);
    free(final_path);
}

FILE *output_open(const char *path) {
    given_path = strcmp(path, "-") == 0 ? "the output" : path;
    FILE *file = strcmp(path, "-") == 0 ? stdout : fopen(is_stream(path) ? path : output_begin(path), "we");
    if (!file)
        fail_to_write();
    return file;
}

void output_write(FILE *file, const void *bytes, size_t size) {
    if (size && fwrite(bytes, 1, size, file) != size)
        fail_to_write();
}

void output_close(FILE *file) {
    if (file != stdout && fclose(file) != 0)
        fail_to_write();
    if (draft_path)
        output_commit();
}
