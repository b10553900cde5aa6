#include "shim/store/room.h"

#include "common/block.h"
#include "shim/base/files.h"
#include "shim/base/guest.h"
#include "shim/base/settings.h"
#include "shim/store/location.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#define SLOTS_IN(bytes) ((uint64_t)(bytes) / SLOT_SIZE)

enum {
    PROCESS_SHARE = 8, /* of what would be free without it */
    RUN_SHARE = 4,
    CAPS_IN_A_RUN = 16,
    SHARE_OF_RUNS_REST = 4,
    LEAST_RUN_BOUND = SLOTS_IN(16ULL << 30),
    SCARCE_BELOW = SLOTS_IN(1 << 30),
    LEAST_RESERVE = SLOTS_IN(256 << 10),
    MOST_RESERVE = SLOTS_IN(256 << 20),
    ALWAYS_COUNTED = SLOTS_IN(16 << 20),
    NEGLIGIBLE_SHARE = 1024,
};

static uint64_t counted;
static bool has_recounted;

static uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static uint64_t larger(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static bool add_slots(const char *path, void *sum) {
    struct stat status;
    if (path_status(path, &status, 0))
        *(uint64_t *)sum += SLOTS_IN(status.st_size + SLOT_SIZE - 1);
    return true;
}

/* Traces may have been deleted since they were counted, under a run's name that is used again. */
static uint64_t recount(int ledger, uint64_t total) {
    struct text pattern = text_open(PATH_CAPACITY);
    uint64_t present = 0;
    text_format(&pattern, "%.*s/*" TRACE_SUFFIX, SPAN_ARGUMENTS(path_folder(location_path())));
    paths_matching(pattern.bytes, add_slots, &present);
    text_close(&pattern);
    return present < total && syscall(SYS_ftruncate, ledger, present) == 0 ? present : total;
}

/* The processes of a run count their slots together, each by a byte that it appends to one hidden file. */
static uint64_t slots_of_run(uint64_t own, uint64_t file_size_limit) {
    static const char marks[64];
    struct text path = text_open(PATH_CAPACITY);
    text_format(&path, "%.*s/.%016lx.size", SPAN_ARGUMENTS(path_folder(location_path())),
                checksum(settings.run, strlen(settings.run)));
    int ledger = file_open(path.bytes, O_WRONLY | O_APPEND | O_NOFOLLOW | (own > 2 ? O_CREAT : 0));
    text_close(&path);
    struct stat status = {0};
    uint64_t total = file_status(ledger, &status) && S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    if (total && !EXCHANGE(has_recounted, true))
        total = recount(ledger, total);
    /* A process that makes no call has a header and notes, which take next to nothing. */
    while (S_ISREG(status.st_mode) && own > 2 && counted < own && total + own < file_size_limit / 2) {
        long written = syscall(SYS_write, ledger, marks, smaller(own - counted, sizeof marks));
        if (written <= 0)
            break;
        counted += (uint64_t)written;
        total += (uint64_t)written;
    }
    file_close(ledger);
    return larger(total, own);
}

struct room room_measure(int descriptor, uint64_t slot_count) {
    struct room room = {settings.max_size ? smaller(SLOTS_IN(settings.max_size), UINT32_MAX) : UINT32_MAX, false,
                        false};
    uint64_t run_bound = larger(LEAST_RUN_BOUND, CAPS_IN_A_RUN * room.slots);
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    room.slots = smaller(room.slots, SLOTS_IN(limit.rlim_cur));

    struct statfs disk;
    if (syscall(SYS_fstatfs, descriptor, &disk) != 0 || !disk.f_blocks)
        return room;
    uint64_t free = SLOTS_IN(disk.f_bavail * (uint64_t)(disk.f_frsize ? disk.f_frsize : disk.f_bsize));
    room.is_scarce = free < SCARCE_BELOW;
    bool is_worth_counting = room.is_scarce || slot_count >= smaller(ALWAYS_COUNTED, free / NEGLIGIBLE_SHARE);
    uint64_t of_run = is_worth_counting ? slots_of_run(slot_count, limit.rlim_cur) : slot_count;
    run_bound = smaller(run_bound, (free + of_run) / RUN_SHARE);
    uint64_t rest_of_run = run_bound - smaller(run_bound, of_run);
    room.slots = smaller(room.slots, (free + slot_count) / PROCESS_SHARE);
    room.slots = smaller(room.slots, slot_count + rest_of_run / SHARE_OF_RUNS_REST);
    room.is_used_up = free < larger(LEAST_RESERVE, smaller(of_run, MOST_RESERVE));
    return room;
}

void room_after_fork(void) {
    counted = 0;
    has_recounted = false;
}
