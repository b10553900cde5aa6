#include "shim/store/file.h"

#include "common/block.h"
#include "shim/base/clock.h"
#include "shim/base/files.h"
#include "shim/base/pages.h"
#include "shim/base/process_id.h"
#include "shim/base/settings.h"
#include "shim/store/location.h"
#include "shim/store/room.h"

#include <errno.h>
#include <linux/falloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    FREE_SLOTS = 1024,
    SLOTS_BETWEEN_MEASURES = 16,
    FEWEST_SLOTS_TO_TURN_OVER = 4,
    CAP_OF_AN_ENDING = 8 << 20,
    MOST_MAPPINGS = 2 * MAX_LANES,
};

static struct file_header no_header;
struct file_header *trace_header = &no_header;
struct lock file_lock;

static struct {
    int stopped_by; /* an errno */
    int descriptor;
    struct room room;
    bool is_folder_full; /* as in `room`, for those without the lock */
    uint32_t slot_count;
    uint32_t measured_at;
    uint32_t lasting_count; /* of the slots that are never released */
    uint32_t known_limit;
    uint32_t lane_count, mapping_count, free_count;
    uint32_t free_slots[FREE_SLOTS];
    void *mappings[MOST_MAPPINGS];
} file;

/* Such a thread has no standard error. It leaves a failure to the program's threads, which will meet it too. */
static __thread bool has_own_descriptors;

bool file_use_own_descriptors(void) {
    enum {
        CLOSE_RANGE = 436, /* on every processor, but not in old headers */
        UNSHARE_FIRST = 2
    };
    lock_take(&file_lock);
    bool needs_programs = location_has_kept();
    lock_release(&file_lock);
    return has_own_descriptors = !needs_programs && syscall(CLOSE_RANGE, 0, ~0U, UNSHARE_FIRST) == 0;
}

bool file_has_own_descriptors(void) {
    return has_own_descriptors;
}

bool file_exists(void) {
    return LOAD(trace_header) != &no_header;
}

bool file_has_stopped(void) {
    return LOAD(file.stopped_by) != 0;
}

bool file_is_folder_full(void) {
    return LOAD(file.is_folder_full);
}

/* Not strerror, which may allocate. */
static const char *reason(int error) {
    switch (error) {
    case ENOSPC:
        return "the disk is full, or nearly so";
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

/* Whatever happens to a file that exists may pass, unless its mapping has been lost. */
static bool may_pass(int error) {
    return !file_has_stopped() && (error == EMFILE || error == ENFILE || error == ENOSPC || error == EDQUOT ||
                                   error == ENOMEM || (file_exists() && error != EIO && error != ENODEV));
}

/* One warning for each cause. A forked child does not repeat its parent's. */
static void stop(int error) {
    static bool warned[EDQUOT + 1];
    bool *has_warned = &warned[error <= EDQUOT ? error : 0];
    if (!may_pass(error) && !file_has_stopped())
        STORE(file.stopped_by, error);
    if (!has_own_descriptors && !LOAD(*has_warned) && !EXCHANGE(*has_warned, true))
        say("cannot write %s: %s (errno %d). The program goes on, but calls are %s.%s",
            location_path() ? location_path() : settings.folder, reason(error), error,
            may_pass(error) ? "lost while this lasts" : "not recorded",
            file_is_folder_full() ? " To remove earlier traces, run: gputrace clean" : "");
}

void file_tell_why_stopped(void) {
    int saved_errno = errno;
    stop(LOAD(file.stopped_by));
    errno = saved_errno;
}

static bool fail(int error) {
    if (!has_own_descriptors)
        stop(error);
    trace_header->write_errno = (uint32_t)error;
    return false;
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

static void *map_slot(uint32_t slot) {
    long address = syscall(SYS_mmap, NULL, SLOT_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor,
                           (uint64_t)slot * SLOT_SIZE);
    if (address == -1) {
        fail(errno);
        return NULL;
    }
    file.mappings[file.mapping_count] = (void *)address;
    STORE(file.mapping_count, file.mapping_count + 1);
    return (void *)address;
}

static void unmap_latest_slot(void) {
    STORE(file.mapping_count, file.mapping_count - 1);
    pages_unmap(file.mappings[file.mapping_count], SLOT_SIZE);
}

/* Threads that are writing to it go on, into blank private memory. */
static bool detach(void *mapping) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    return syscall(SYS_mmap, mapping, SLOT_SIZE, PROT_READ | PROT_WRITE, flags, -1, 0) != -1;
}

bool file_survive_fault(const void *address) {
    int saved_errno = errno;
    bool survives = false;
    for (uint32_t i = 0; !survives && i < LOAD(file.mapping_count); i++)
        survives = (uintptr_t)address - (uintptr_t)file.mappings[i] < SLOT_SIZE && detach(file.mappings[i]);
    /* The header may be gone too, and must not be touched here. */
    if (survives)
        stop(EIO);
    errno = saved_errno;
    return survives;
}

/* One mapping or descriptor would keep the whole of a deleted file on the disk. */
static bool let_go_if_deleted(void) {
    if (has_own_descriptors || !location_is_deleted())
        return false;
    uint32_t paused = trace_header->paused;
    STORE(file.stopped_by, ENOENT);
    location_close_kept();
    for (uint32_t i = 0; i < file.mapping_count; i++)
        detach(file.mappings[i]);
    trace_header->paused = paused;
    stop(ENOENT);
    return true;
}

void file_check_existence(void) {
    lock_take(&file_lock);
    if (file_exists() && file.stopped_by != ENOENT)
        let_go_if_deleted();
    lock_release(&file_lock);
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

static void measure_room(void) {
    file.room = room_measure(file.descriptor, file.slot_count);
    file.measured_at = file.slot_count;
    STORE(file.is_folder_full, file.room.is_folder_full);
    STORE(file.known_limit, (uint32_t)file_slot_limit());
}

bool file_create(const char *program) {
    struct clock_pair start = clock_read_pair();
    file.descriptor = location_create(program);
    if (file.descriptor < 0)
        return fail(errno);
    file.slot_count = file.lasting_count = 1;
    measure_room();
    bool has_room = (!file.room.is_used_up || fail(ENOSPC)) && reserve(0);
    struct file_header *header = has_room ? map_slot(0) : NULL;
    file_close(file.descriptor);
    location_settle(header);
    if (header)
        start_header(header, start);
    return file_exists();
}

bool file_begin_access(void) {
    if (!file_exists() || file_has_stopped())
        return false;
    if (let_go_if_deleted())
        return false;
    file.descriptor = has_own_descriptors ? location_open_by_name() : location_open();
    if (file.descriptor < 0)
        return !has_own_descriptors && fail(errno);
    bool has_failed = trace_header->write_errno != 0;
    trace_header->write_errno = 0;
    if (has_failed || file.slot_count >= file.measured_at + (file.room.is_scarce ? 1 : SLOTS_BETWEEN_MEASURES) ||
        (file.room.is_scarce && file.slot_count < file_slot_limit()))
        measure_room();
    return true;
}

void file_end_access(void) {
    trace_header->latest = clock_read_pair();
    file_close(file.descriptor);
}

/* When the room shrinks, the start of the run may fill it. The latest calls then still get a little. */
uint64_t file_slot_limit(void) {
    uint64_t least = file.lasting_count + file.lasting_count / 2 + FEWEST_SLOTS_TO_TURN_OVER;
    uint64_t cap = settings.max_size ? settings.max_size / SLOT_SIZE : UINT32_MAX;
    /* The lanes are all written out at exit, and must not push each other out. */
    least = (file.is_folder_full ? file.lasting_count + 1 : least) + (file.lane_count ? file.lane_count : 1);
    least = least < FEWEST_SLOTS && !file.is_folder_full ? FEWEST_SLOTS : least;
    least = least < cap ? least : cap;
    least = least < file.slot_count ? file.slot_count : least;
    return file.room.slots > least ? file.room.slots : least;
}

uint64_t file_known_slot_limit(void) {
    return LOAD(file.known_limit);
}

/* An ending needs the thread and the line that failed, and a framework has many of both before that. */
uint64_t file_planned_slots(void) {
    uint64_t limit = file_known_slot_limit();
    uint64_t least =
        (settings.max_size && settings.max_size < CAP_OF_AN_ENDING ? settings.max_size : CAP_OF_AN_ENDING) / SLOT_SIZE;
    return limit > least ? limit : least;
}

uint64_t file_spare_slots(void) {
    return file_slot_limit() - file.slot_count + file.free_count;
}

void file_give_back_crash_area(void) {
    if (file_exists() && !LOAD(trace_header->crash_size) && page_size() < SLOT_SIZE)
        madvise((char *)trace_header + page_size(), SLOT_SIZE - page_size(), MADV_REMOVE);
}

static uint32_t next_slot(void) {
    return file.free_count ? file.free_slots[file.free_count - 1] : file.slot_count;
}

static bool may_take_slot(void) {
    return file_spare_slots() && (file.free_count || !file.room.is_used_up || fail(ENOSPC));
}

uint32_t file_take_slot(enum slot_kind kind, uint64_t index) {
    uint32_t slot = next_slot();
    struct slot_header header = {SLOT_MAGIC, kind, index};
    if (!may_take_slot() || !file_write(slot, 0, &header, sizeof header))
        return 0;
    if (file.free_count)
        file.free_count--;
    else
        file.slot_count++;
    file.lasting_count += kind != SLOT_RING;
    file.lane_count += kind == SLOT_LANE;
    return slot;
}

/*
 * It is read without a checksum, so it must be blank before it is labelled. It must be mapped by then too: a slot that
 * is labelled and not used would fill the file, and hide a real one from the reader.
 */
void *file_take_mapped_slot(enum slot_kind kind, uint64_t index) {
    void *mapped =
        file.mapping_count < MOST_MAPPINGS && may_take_slot() && reserve(next_slot()) ? map_slot(next_slot()) : NULL;
    if (!mapped || file_take_slot(kind, index))
        return mapped;
    unmap_latest_slot();
    return NULL;
}

void file_release_slot(uint32_t slot) {
    /* Its next user may need little of it. The first page has its label. */
    if (file.is_folder_full && page_size() < SLOT_SIZE)
        syscall(SYS_fallocate, file.descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                (uint64_t)slot * SLOT_SIZE + page_size(), SLOT_SIZE - page_size());
    if (file.free_count < FREE_SLOTS)
        file.free_slots[file.free_count++] = slot;
}

void file_after_fork(void) {
    STORE(trace_header, &no_header);
    while (file.mapping_count)
        unmap_latest_slot();
    no_header = (struct file_header){0};
    location_after_fork();
    room_after_fork();
    memset(&file, 0, offsetof(__typeof__(file), free_slots));
}
