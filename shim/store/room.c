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
    FOLDER_SHARE = 3,
    CAPS_IN_A_RUN = 16,
    RUNS_IN_A_FOLDER = 4,
    SHARE_OF_RUNS_REST = 4,
    LEAST_RUN_BOUND = SLOTS_IN(16ULL << 30),
    SCARCE_BELOW = SLOTS_IN(1 << 30),
    LEAST_RESERVE = SLOTS_IN(256 << 10),
    MOST_RESERVE = SLOTS_IN(256 << 20),
    RESERVE_SHARE_OF_OTHERS = 8,
    MOST_RESERVE_FOR_OTHERS = SLOTS_IN(64 << 20),
    GROWTH_BETWEEN_LOOKS = 16,
    ALWAYS_COUNTED = SLOTS_IN(16 << 20),
    NEGLIGIBLE_SHARE = 1024,
};

static uint64_t counted;
static bool has_recounted;
static uint64_t of_other_runs, next_look_at;

static uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static uint64_t larger(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static uint64_t less(uint64_t a, uint64_t b) {
    return a - smaller(a, b);
}

struct folder_use {
    uint64_t slots, bytes_on_disk;
};

static bool add_trace(const char *path, void *context) {
    struct folder_use *use = context;
    struct stat status;
    if (path_status(path, &status, AT_SYMLINK_NOFOLLOW)) {
        use->slots += SLOTS_IN(status.st_size + SLOT_SIZE - 1);
        use->bytes_on_disk += (uint64_t)status.st_blocks * S_BLKSIZE;
    }
    return true;
}

static struct folder_use measure_folder(void) {
    struct text pattern = text_open(PATH_CAPACITY);
    struct folder_use use = {0};
    text_format(&pattern, "%.*s/*" TRACE_SUFFIX, SPAN_ARGUMENTS(path_folder(location_path())));
    paths_matching(pattern.bytes, add_trace, &use);
    text_close(&pattern);
    return use;
}

/* Traces may have been deleted since they were counted, under a run's name that is used again. */
static uint64_t recount(int ledger, uint64_t total) {
    uint64_t present = measure_folder().slots;
    return present < total && syscall(SYS_ftruncate, ledger, present) == 0 ? present : total;
}

/* A look at every file is dear with thousands of ranks, so a trace takes only a few in its life. */
static uint64_t slots_of_other_runs(uint64_t own, uint64_t of_run) {
    if (own >= next_look_at) {
        of_other_runs = less(SLOTS_IN(measure_folder().bytes_on_disk), of_run);
        next_look_at = own * GROWTH_BETWEEN_LOOKS;
    }
    return of_other_runs;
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
    struct room room = {.slots = settings.max_size ? smaller(SLOTS_IN(settings.max_size), UINT32_MAX) : UINT32_MAX};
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
    uint64_t others = room.is_scarce || slot_count >= FEWEST_SLOTS ? slots_of_other_runs(slot_count, of_run) : 0;
    uint64_t left_by_others =
        less(smaller(RUNS_IN_A_FOLDER * run_bound, (free + of_run + others) / FOLDER_SHARE), others);
    run_bound = smaller(smaller(run_bound, (free + of_run) / RUN_SHARE), left_by_others);
    room.slots = smaller(room.slots, (free + slot_count) / PROCESS_SHARE);
    room.slots = smaller(room.slots, slot_count + less(run_bound, of_run) / SHARE_OF_RUNS_REST);
    room.is_folder_full = others >= FEWEST_SLOTS && left_by_others < FEWEST_SLOTS;
    /* Even endings add up. */
    room.is_used_up = free < larger(LEAST_RESERVE, smaller(of_run, MOST_RESERVE)) ||
                      free < smaller(others / RESERVE_SHARE_OF_OTHERS, MOST_RESERVE_FOR_OTHERS);
    return room;
}

void room_after_fork(void) {
    counted = next_look_at = 0;
    has_recounted = false;
}
