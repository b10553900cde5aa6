#include "shim/record/file.h"

#include "common/block.h"
#include "shim/base/clock.h"
#include "shim/base/files.h"
#include "shim/base/pages.h"
#include "shim/base/process_id.h"
#include "shim/base/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
    NAME_ATTEMPTS = 100000,
    LONGEST_NAME_PART = 64,
    FREE_SLOTS = 1024
};

static struct file_header no_header;
struct file_header *trace_header = &no_header;
struct lock file_lock;

static struct {
    bool stopped;
    const char *path;
    dev_t device;
    ino_t inode;
    int descriptor;
    uint32_t slot_count;
    uint32_t free_count;
    uint32_t free_slots[FREE_SLOTS];
} file;

bool file_exists(void) {
    return LOAD(trace_header) != &no_header;
}

bool file_has_stopped(void) {
    return LOAD(file.stopped);
}

const char *file_path(void) {
    return file.path;
}

/* Not strerror, which may allocate. */
static const char *reason(int error) {
    switch (error) {
    case ENOSPC:
        return "the disk is full";
    case EDQUOT:
        return "the disk quota is used up";
    case EFBIG:
        return "the file-size limit is reached";
    case EACCES:
    case EPERM:
        return "permission is denied";
    case EROFS:
        return "the file system is read-only";
    case ENOENT:
    case ESTALE:
        return "it or its folder is gone";
    case ENOTDIR:
        return "a part of the path is not a folder";
    case EMFILE:
    case ENFILE:
        return "no file descriptor is free";
    case ENODEV:
        return "the file system cannot map files";
    case EIO:
        return "it was cut short, or its storage failed";
    case ENOMEM:
        return "memory has run out";
    default:
        return "the system refuses";
    }
}

/* A forked child does not repeat its parent's warning. */
static void stop(int error) {
    static bool warned_of_pause, warned_of_end;
    bool will_pass = error == EMFILE || error == ENFILE;
    if (!will_pass)
        STORE(file.stopped, true);
    if (!EXCHANGE(*(will_pass ? &warned_of_pause : &warned_of_end), true))
        say("cannot write %s: %s (errno %d). The program goes on, but calls are %s.",
            file.path ? file.path : settings.folder, reason(error), error,
            will_pass ? "lost until one is free" : "not recorded");
}

static bool fail(int error) {
    stop(error);
    trace_header->write_errno = (uint32_t)error;
    return false;
}

static void make_folders(struct text *path) {
    for (size_t i = 1; i <= path->length; i++) {
        char separator = path->bytes[i];
        if (separator && separator != '/')
            continue;
        path->bytes[i] = '\0';
        syscall(SYS_mkdirat, AT_FDCWD, path->bytes, 0777);
        path->bytes[i] = separator;
    }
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
    make_folders(path);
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
    return descriptor;
}

/* Writing past the limit would raise SIGXFSZ. */
static bool within_size_limit(uint64_t end) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || end <= limit.rlim_cur || fail(EFBIG);
}

bool file_write(uint32_t slot, size_t offset, const void *bytes, size_t size) {
    uint64_t position = (uint64_t)slot * SLOT_SIZE + offset;
    if (!within_size_limit(position + size))
        return false;
    for (size_t done = 0; done < size;) {
        long written = syscall(SYS_pwrite64, file.descriptor, (const char *)bytes + done, size - done, position + done);
        if (written <= 0)
            return fail(written ? errno : ENOSPC);
        done += (size_t)written;
    }
    return true;
}

bool file_read_back(uint32_t slot, size_t offset, void *bytes, size_t size) {
    return syscall(SYS_pread64, file.descriptor, bytes, size, (uint64_t)slot * SLOT_SIZE + offset) == (long)size;
}

/* A store to a mapped page that the disk has no room for would raise SIGBUS. */
static bool reserve(uint32_t slot) {
    static char zeros[SLOT_SIZE];
    if (!file_write(slot, 0, zeros, SLOT_SIZE))
        return false;
    /* Some file systems allocate late unless they are asked. */
    long refused = syscall(SYS_fallocate, file.descriptor, 0, (uint64_t)slot * SLOT_SIZE, (uint64_t)SLOT_SIZE);
    return !refused || (errno != ENOSPC && errno != EDQUOT) || fail(errno);
}

void *file_map_slot(uint32_t slot) {
    long address = syscall(SYS_mmap, NULL, SLOT_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor,
                           (uint64_t)slot * SLOT_SIZE);
    if (address == -1) {
        fail(errno);
        return NULL;
    }
    return (void *)address;
}

bool file_abandon_mapping(void *slot, const void *fault_address) {
    int saved_errno = errno;
    if ((uintptr_t)fault_address - (uintptr_t)slot >= SLOT_SIZE ||
        syscall(SYS_mmap, slot, SLOT_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
            -1)
        return false;
    /* The header may be gone too, and must not be touched here. */
    stop(EIO);
    errno = saved_errno;
    return true;
}

static void start_header(struct file_header *header, struct clock_pair start) {
    header->format = TRACE_FORMAT;
    header->pid = (uint32_t)process_id();
    header->start = start;
    header->latest = clock_read_pair();
    header->start_realtime_ns = clock_realtime_ns() - (clock_monotonic_ns() - start.monotonic_ns);
    header->paused = settings.paused;
    header->lost_calls = LOAD(no_header.lost_calls);
    header->lost_notes = LOAD(no_header.lost_notes);
    memcpy(header->magic, TRACE_MAGIC, sizeof header->magic);
    header->checksum = file_header_checksum(header);
    STORE(trace_header, header);
}

bool file_create(const char *program) {
    struct clock_pair start = clock_read_pair();
    struct text path = text_open(PATH_CAPACITY);
    struct stat status;
    file.descriptor = open_new(&path, program);
    if (file.descriptor < 0 || !file_status(file.descriptor, &status)) {
        fail(errno);
    } else {
        file.device = status.st_dev;
        file.inode = status.st_ino;
        file.slot_count = 1;
        struct file_header *header = reserve(0) ? file_map_slot(0) : NULL;
        if (header) {
            file.path = arena_intern(span_of(path.bytes));
            start_header(header, start);
        } else {
            syscall(SYS_unlinkat, AT_FDCWD, path.bytes, 0);
        }
    }
    file_close(file.descriptor);
    text_close(&path);
    return file_exists();
}

bool file_begin_access(void) {
    if (!file_exists() || file.stopped)
        return false;
    struct stat status;
    file.descriptor = file_open(file.path, O_RDWR | O_NOFOLLOW);
    if (file.descriptor < 0)
        return fail(errno);
    if (file_status(file.descriptor, &status) && status.st_dev == file.device && status.st_ino == file.inode) {
        trace_header->write_errno = 0;
        return true;
    }
    file_close(file.descriptor);
    return fail(ESTALE);
}

void file_end_access(void) {
    trace_header->latest = clock_read_pair();
    file_close(file.descriptor);
}

uint64_t file_slot_limit(void) {
    uint64_t slots = settings.max_size / SLOT_SIZE;
    return slots && slots < UINT32_MAX ? slots : UINT32_MAX;
}

uint64_t file_spare_slots(void) {
    return file_slot_limit() - file.slot_count + file.free_count;
}

uint32_t file_take_slot(enum slot_kind kind, uint64_t index) {
    if (!file_spare_slots())
        return 0;
    uint32_t slot = file.free_count ? file.free_slots[--file.free_count] : file.slot_count++;
    /* A lane is read without a checksum, so it must be blank before it is labelled. */
    if (kind == SLOT_LANE && !reserve(slot))
        return 0;
    struct slot_header header = {SLOT_MAGIC, kind, index};
    return file_write(slot, 0, &header, sizeof header) ? slot : 0;
}

void file_release_slot(uint32_t slot) {
    if (file.free_count < FREE_SLOTS)
        file.free_slots[file.free_count++] = slot;
}

void file_after_fork(void) {
    struct file_header *inherited = EXCHANGE(trace_header, &no_header);
    if (inherited != &no_header)
        pages_unmap(inherited, SLOT_SIZE);
    no_header = (struct file_header){0};
    memset(&file, 0, offsetof(__typeof__(file), free_slots));
}
