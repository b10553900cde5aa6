/* A process that changes its user or its root folder may no longer be able to open its trace. */
#include "shim/bind/next.h"
#include "shim/process/trace.h"
#include "shim/startup.h"
#include "shim/store/file.h"
#include "shim/store/location.h"

#include <errno.h>
#include <sys/fsuid.h>
#include <unistd.h>

static int open_beforehand(void) {
    if (!shim_is_active || !file_exists() || !trace_is_ours())
        return -1;
    int saved_errno = errno;
    lock_take(&file_lock);
    int descriptor = location_open();
    lock_release(&file_lock);
    errno = saved_errno;
    return descriptor;
}

static int keep_if_needed(int descriptor, int result) {
    if (descriptor < 0)
        return result;
    int saved_errno = errno;
    lock_take(&file_lock);
    location_keep(descriptor);
    lock_release(&file_lock);
    errno = saved_errno;
    return result;
}

#define WITH_TRACE_OPEN(call)           \
    int descriptor = open_beforehand(); \
    return keep_if_needed(descriptor, call)

EXPORTED int setuid(uid_t user) {
    WITH_TRACE_OPEN(NEXT(setuid)(user));
}

EXPORTED int seteuid(uid_t user) {
    WITH_TRACE_OPEN(NEXT(seteuid)(user));
}

EXPORTED int setreuid(uid_t real, uid_t effective) {
    WITH_TRACE_OPEN(NEXT(setreuid)(real, effective));
}

EXPORTED int setresuid(uid_t real, uid_t effective, uid_t saved) {
    WITH_TRACE_OPEN(NEXT(setresuid)(real, effective, saved));
}

EXPORTED int setfsuid(uid_t user) {
    WITH_TRACE_OPEN(NEXT(setfsuid)(user));
}

EXPORTED int chroot(const char *path) {
    WITH_TRACE_OPEN(NEXT(chroot)(path));
}
