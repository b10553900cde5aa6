#include "tools/launch/folder.h"

#include "common/format.h"
#include "tools/base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum {
    SMALLEST_TRACE = 4 * SLOT_SIZE
};

static char *nearest_that_exists(const char *folder) {
    char *path = string_format("%s%s", *folder == '/' ? "/" : "./", folder);
    while (access(path, F_OK) != 0 && errno == ENOENT && strrchr(path + 1, '/'))
        *strrchr(path, '/') = '\0';
    return path;
}

int folder_probe(const char *folder) {
    char *place = nearest_that_exists(folder), *path = string_format("%s/.gputrace-XXXXXX", place);
    int descriptor = mkostemp(path, O_CLOEXEC), error = errno;
    if (descriptor >= 0) {
        sighandler_t on_limit = signal(SIGXFSZ, SIG_IGN);
        unlink(path);
        error = posix_fallocate(descriptor, 0, SMALLEST_TRACE);
        close(descriptor);
        signal(SIGXFSZ, on_limit);
    }
    free(path);
    free(place);
    return error;
}
