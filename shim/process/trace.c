#include "shim/process/trace.h"

#include "common/beacon.h"
#include "shim/base/clock.h"
#include "shim/base/files.h"
#include "shim/base/pages.h"
#include "shim/base/process_id.h"
#include "shim/base/settings.h"
#include "shim/process/process.h"
#include "shim/store/file.h"
#include "shim/store/log.h"
#include "shim/store/outbox.h"
#include "shim/store/table.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

enum {
    MOST_STANDING_BYTES = 2 << 20
};

static uint8_t mark_before_start = TRACE_OURS;
uint8_t *trace_owner_mark = &mark_before_start;

static struct lock open_lock;
static bool tried;
static pid_t owner;

static struct standing {
    struct standing *next;
    struct note note;
} *first_standing, **standing_end = &first_standing;
static size_t standing_bytes;

void trace_start(void) {
    owner = process_id();
    uint8_t *page = pages_map(page_size());
    if (page) {
        madvise(page, page_size(), MADV_WIPEONFORK);
        *page = TRACE_OURS;
        trace_owner_mark = page;
    }
}

static void tell_gputrace_run(void) {
    if (!span_starts(span_of(settings.run), LISTENING_RUN_PREFIX))
        return;
    struct sockaddr_un address = beacon_address(settings.run);
    int beacon = (int)syscall(SYS_socket, AF_UNIX, BEACON_TYPE, 0);
    syscall(SYS_sendto, beacon, "", 1, MSG_NOSIGNAL, &address, sizeof address);
    file_close(beacon);
}

static void open_once(void) {
    if (tried)
        return;
    settings_warn_once();
    lock_take(&file_lock);
    bool created = file_create(process_name());
    lock_release(&file_lock);
    if (created) {
        process_write_note();
        tell_gputrace_run();
        for (const struct standing *standing = first_standing; standing; standing = standing->next)
            note_write(&standing->note, true);
    }
    STORE(tried, created || file_has_stopped());
}

bool trace_open(void) {
    if (!LOAD(tried)) {
        lock_take(&open_lock);
        open_once();
        lock_release(&open_lock);
    }
    return file_exists();
}

void trace_note(struct note *note) {
    if (trace_open())
        note_write(note, false);
    else
        FETCH_ADD(trace_header->lost_notes, 1);
    note_discard(note);
}

static void keep_for_children(const struct note *note) {
    size_t size = note->body.length;
    standing_bytes += size;
    struct standing *standing = standing_bytes <= MOST_STANDING_BYTES ? arena_allocate(sizeof *standing + size) : NULL;
    if (!standing)
        return;
    standing->note.body = (struct text){memcpy(standing + 1, note->body.bytes, size), size, size};
    *standing_end = standing;
    standing_end = &standing->next;
}

void trace_standing_note(struct note *note) {
    lock_take(&open_lock);
    open_once();
    if (file_exists())
        note_write(note, true);
    keep_for_children(note);
    lock_release(&open_lock);
    note_discard(note);
}

void trace_warning(const char *text) {
    struct note note = note_begin(NOTE(warning));
    note_text(&note, FIELD(warning, text), text);
    trace_note(&note);
    say("%s", text);
}

void trace_warn_of_full_folder(void) {
    static bool has_warned;
    if (file_is_folder_full() && !file_has_own_descriptors() && !LOAD(has_warned) && !EXCHANGE(has_warned, true))
        trace_warning("earlier traces have used up the folder's share of the disk, so this one keeps little but its "
                      "totals and its ending. To make room, run: gputrace clean");
}

bool trace_is_ours(void) {
    return *trace_owner_mark != TRACE_FORKED && process_id() == owner;
}

void trace_set_ending(enum ending ending, int code) {
    if (!file_exists() || !trace_is_ours())
        return;
    struct clock_pair now = clock_read_pair();
    trace_header->latest = now;
    trace_header->ending_code = code;
    trace_header->ending_monotonic_ns = now.monotonic_ns;
    STORE(trace_header->ending, ending);
}

void trace_after_fork(void) {
    owner = process_id();
    *trace_owner_mark = TRACE_OURS;
    tried = false;
    if (file_exists())
        settings.paused = trace_header->paused;
    file_after_fork();
    log_after_fork();
    outbox_after_fork();
    table_after_fork();
    process_facts.forked = true;
    process_facts.parent_initialised |= process_facts.initialised;
}
