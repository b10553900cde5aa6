#include "tools/launch/preload.h"

#include "common/span.h"
#include "tools/base/alloc.h"
#include "tools/base/message.h"
#include "tools/launch/alias.h"

#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define SHIM_NAME "libgputrace.so"

static char *find_shim(void) {
    static const char *const places[] = {".", "../lib", "../lib/gputrace"};
    char *folder = realpath("/proc/self/exe", NULL), *shim = NULL;
    if (!folder)
        fail("cannot find " SHIM_NAME ", because /proc/self/exe does not say where gputrace is");
    *strrchr(folder, '/') = '\0';
    for (size_t i = 0; !shim && i < COUNT_OF(places); i++) {
        char *path = string_format("%s/%s/" SHIM_NAME, folder, places[i]);
        shim = realpath(path, NULL);
        free(path);
    }
    if (!shim)
        fail("cannot find " SHIM_NAME " in %s, or in ../lib or ../lib/gputrace from there", folder);
    free(folder);
    return shim;
}

void preload_shim(void) {
    char *path = find_shim(), *shim = alias_for_loader(path);
    if (!shim)
        fail("LD_PRELOAD cannot hold the path %s, and no link to it can be made in ~/.cache or /tmp", path);
    free(path);
    /* AddressSanitizer's runtime insists on being first. */
    const char *before = getenv("LD_PRELOAD");
    char *list = before && *before ? string_format("%s:%s", before, shim) : string_copy(shim);
    if (!before || !strstr(before, shim))
        setenv("LD_PRELOAD", list, 1);
    free(list);
    free(shim);
}

char *find_program(const char *name) {
    if (strchr(name, '/'))
        return string_copy(name);
    const char *search = getenv("PATH");
    for (struct span rest = span_of(search ? search : "/bin:/usr/bin"); rest.length;) {
        struct span folder = span_cut(&rest, ':');
        char *path = string_format("%.*s%s%s", (int)folder.length, folder.text, folder.length ? "/" : "", name);
        if (access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

static bool is_static(const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    Elf64_Ehdr header = {0};
    bool found = pread(descriptor, &header, sizeof header, 0) == sizeof header &&
                 memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_ident[EI_CLASS] == ELFCLASS64;
    for (size_t i = 0; found && i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        off_t offset = (off_t)(header.e_phoff + i * sizeof segment);
        found = pread(descriptor, &segment, sizeof segment, offset) == sizeof segment && segment.p_type != PT_INTERP;
    }
    close(descriptor);
    return found;
}

static bool gains_privileges(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && ((status.st_mode & S_ISUID && status.st_uid != getuid()) ||
                                        (status.st_mode & S_ISGID && status.st_gid != getgid()) ||
                                        (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0));
}

bool preload_warn_if_ignored(const char *program) {
    char *path = find_program(program);
    const char *reason = !path                    ? NULL
                         : is_static(path)        ? "is statically linked"
                         : gains_privileges(path) ? "is setuid, setgid or has capabilities"
                                                  : NULL;
    /* The job still runs if nobody reads the warning. */
    sighandler_t on_closed_pipe = signal(SIGPIPE, SIG_IGN);
    if (reason)
        warn("%s %s, so it ignores LD_PRELOAD and cannot be traced", path, reason);
    signal(SIGPIPE, on_closed_pipe);
    free(path);
    return reason;
}
