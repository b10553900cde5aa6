#include "shim/store/location.h"

#include "common/format.h"
#include "shim/base/files.h"
#include "shim/base/guest.h"
#include "shim/base/pages.h"
#include "shim/base/process_id.h"
#include "shim/base/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

enum {
    NAME_ATTEMPTS = 100000,
    LONGEST_NAME_PART = 64,
    HIGH_DESCRIPTOR = 1000,
    MAPS_CAPACITY = 16 << 20
};

static struct {
    const char *path;
    dev_t device;
    ino_t inode;
    const void *mapping;
    int kept; /* 0 for none */
    bool is_locked;
} location;

const char *location_path(void) {
    return LOAD(location.path);
}

bool location_is_locked(void) {
    return location.is_locked;
}

/* Returns why the first folder that is missing could not be made, or 0. */
static int make_folders(struct text *path) {
    int error = 0;
    for (size_t i = 1; i <= path->length; i++) {
        char separator = path->bytes[i];
        if (separator && separator != '/')
            continue;
        path->bytes[i] = '\0';
        if (syscall(SYS_mkdirat, AT_FDCWD, path->bytes, 0777) != 0 && errno != ENOENT)
            error = errno == EEXIST ? 0 : errno;
        path->bytes[i] = separator;
    }
    return error;
}

static void add_name_part(struct text *path, const char *part) {
    for (size_t i = 0; part[i] && i < LONGEST_NAME_PART; i++) {
        bool plain = glob_matches(span_of(i ? "[A-Za-z0-9_.+-]" : "[A-Za-z0-9]"), (struct span){part + i, 1});
        text_format(path, "%c", plain ? part[i] : '_');
    }
}

/* O_EXCL refuses an existing file and a link alike. */
static int open_new(struct text *path, const char *program) {
    struct utsname system = {0};
    uname(&system);
    text_add(path, span_of(settings.folder));
    int folder_error = make_folders(path);
    text_add(path, span_of("/"));
    add_name_part(path, program);
    text_add(path, span_of("."));
    add_name_part(path, system.nodename);
    size_t stem = path->length;
    int descriptor = -1;
    for (int attempt = 0; descriptor < 0 && attempt < NAME_ATTEMPTS && (!attempt || errno == EEXIST); attempt++) {
        text_truncate(path, stem);
        text_format(path, ".%d.%d" TRACE_SUFFIX, process_id(), attempt);
        descriptor = file_open(path->bytes, O_RDWR | O_CREAT | O_EXCL);
    }
    if (descriptor < 0 && errno == ENOENT && folder_error)
        errno = folder_error;
    return descriptor;
}

void location_add_pattern(struct text *pattern, int pid) {
    struct utsname system = {0};
    uname(&system);
    struct span folder = location_path() ? path_folder(location_path()) : span_of(settings.folder);
    text_format(pattern, "%.*s/*.", SPAN_ARGUMENTS(folder));
    add_name_part(pattern, system.nodename);
    text_format(pattern, ".%d.*" TRACE_SUFFIX, pid);
}

static int copy_from(int descriptor, long lowest) {
    return (int)syscall(SYS_fcntl, descriptor, F_DUPFD_CLOEXEC, lowest);
}

/* Another thread may be writing to a standard stream that it has closed. */
static int clear_of_standard_streams(int descriptor) {
    if (descriptor < 0 || descriptor > STDERR_FILENO)
        return descriptor;
    int higher = copy_from(descriptor, STDERR_FILENO + 1);
    file_close(descriptor);
    return higher;
}

static bool is_the_file(int descriptor) {
    struct stat status;
    return file_status(descriptor, &status) && status.st_dev == location.device && status.st_ino == location.inode;
}

/* A lock on a network file system can hang, and is no evidence to a reader elsewhere. */
static bool take_live_lock(int descriptor) {
    struct statfs system;
    return syscall(SYS_fstatfs, descriptor, &system) == 0 && system.f_type != NFS_SUPER_MAGIC &&
           file_lock_byte(descriptor, TRACE_LIVE_BYTE);
}

int location_create(const char *program) {
    struct text path = text_open(PATH_CAPACITY);
    struct stat status = {0};
    int descriptor = clear_of_standard_streams(open_new(&path, program)), error = errno;
    if (descriptor >= 0) {
        file_status(descriptor, &status);
        location.device = status.st_dev;
        location.inode = status.st_ino;
        location.is_locked = take_live_lock(descriptor);
        STORE(location.path, arena_intern(span_of(path.bytes)));
    }
    text_close(&path);
    errno = error;
    return descriptor;
}

/* The lock is to outlive its descriptor through the mapping, which not every kernel or file system grants. */
void location_settle(const void *header) {
    location.mapping = header;
    if (!header) {
        syscall(SYS_unlinkat, AT_FDCWD, EXCHANGE(location.path, NULL), 0);
        return;
    }
    int descriptor = location_open();
    location.is_locked &= descriptor >= 0 && file_byte_is_locked(descriptor, TRACE_LIVE_BYTE);
    file_close(descriptor);
}

static int if_the_file(int descriptor) {
    if (descriptor < 0 || is_the_file(descriptor))
        return descriptor;
    file_close(descriptor);
    errno = ESTALE;
    return -1;
}

static int open_at(const char *path) {
    return if_the_file(clear_of_standard_streams(file_open(path, O_RDWR | O_NOFOLLOW)));
}

static bool read_name_from_maps(struct text *path) {
    char buffer[32];
    struct text start = text_in(buffer, sizeof buffer), maps = text_open(MAPS_CAPACITY);
    text_format(&start, "%lx-", (uintptr_t)location.mapping);
    file_read("/proc/self/maps", &maps);
    for (struct span rest = {maps.bytes, maps.length}; rest.length && !path->length;) {
        struct span line = span_cut(&rest, '\n');
        const char *name = span_starts(line, start.bytes) ? memchr(line.text, '/', line.length) : NULL;
        if (name)
            text_add(path, (struct span){name, (size_t)(line.text + line.length - name)});
    }
    text_close(&maps);
    return path->length != 0;
}

/* The kernel knows the present name of a mapped file. gVisor has no `map_files`. */
static bool read_present_name(struct text *path) {
    char buffer[64];
    struct text link = text_in(buffer, sizeof buffer);
    text_format(&link, "/proc/self/map_files/%lx-%lx", (uintptr_t)location.mapping,
                (uintptr_t)location.mapping + SLOT_SIZE);
    return link_read(link.bytes, path) || (errno == ENOENT && read_name_from_maps(path));
}

static int open_after_move(void) {
    struct text path = text_open(PATH_CAPACITY);
    int descriptor = read_present_name(&path) ? open_at(path.bytes) : -1;
    if (descriptor >= 0)
        STORE(location.path, arena_intern(span_of(path.bytes)));
    text_close(&path);
    return descriptor;
}

/* The program may have closed the kept descriptor and reused its number. */
bool location_has_kept(void) {
    if (location.kept && !is_the_file(location.kept))
        location.kept = 0;
    return location.kept != 0;
}

/*
 * A file that has moved, or is out of reach, may come back. NFS renames one that is deleted while in use. A network
 * file system can also say "deleted" of a name that it has merely dropped from its cache.
 */
bool location_is_deleted(void) {
    struct stat status;
    if (location_has_kept() && file_status(location.kept, &status))
        return !status.st_nlink;
    if (path_status(location.path, &status, AT_SYMLINK_NOFOLLOW) ? status.st_ino == location.inode : errno != ENOENT)
        return false;
    struct text path = text_open(PATH_CAPACITY);
    bool is_deleted = read_present_name(&path) && globs_match("* (deleted)|*/.nfs[0-9a-f]*", '|', span_of(path.bytes));
    text_close(&path);
    return is_deleted;
}

int location_open_by_name(void) {
    int descriptor = open_at(location.path), error = errno;
    if (descriptor < 0 && error != EMFILE && error != ENFILE)
        descriptor = open_after_move();
    errno = error;
    return descriptor;
}

int location_open(void) {
    return location_has_kept() ? if_the_file(copy_from(location.kept, STDERR_FILENO + 1)) : location_open_by_name();
}

void location_keep(int descriptor) {
    int again = location_open();
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (again < 0 && descriptor >= 0) {
        /* High, so that the program's own descriptors get the numbers that they would have. */
        int kept = copy_from(descriptor, limit.rlim_cur > HIGH_DESCRIPTOR ? HIGH_DESCRIPTOR : (long)limit.rlim_cur - 1);
        location.kept = kept > STDERR_FILENO ? kept : 0;
    }
    file_close(again);
    file_close(descriptor);
}

void location_close_kept(void) {
    if (location_has_kept())
        file_close(location.kept);
    location.kept = 0;
}

void location_after_fork(void) {
    location_close_kept();
    memset(&location, 0, sizeof location);
}
