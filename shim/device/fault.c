#include "shim/device/fault.h"

#include "shim/base/waiting.h"
#include "shim/device/cards.h"
#include "shim/device/driver.h"
#include "shim/device/pointers.h"
#include "shim/device/worker.h"
#include "shim/process/trace.h"

enum {
    MOST_UNFINISHED = 64
};

enum progress {
    HEALTHY,
    COLLECTING,
    COLLECTED
};

/* Those of which cuda.h says that the process must be relaunched. */
static const short sticky_statuses[] = {214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721};

void (*fault_ask_for_unfinished)(void);

static uint32_t progress;

bool fault_is_sticky(int status) {
    for (size_t i = 0; i < COUNT_OF(sticky_statuses); i++)
        if (sticky_statuses[i] == status)
            return true;
    return false;
}

static void collect(struct thread *thread) {
    (void)thread;
    fault_ask_for_unfinished();
    cards_wait_for_xid();
    STORE(progress, COLLECTED);
    wake_waiters(&progress);
}

/* On another thread, so that a stuck CUPTI holds the program only so long. Each thread waits, since any may abort. */
void fault_collect(int status) {
    uint32_t expected = HEALTHY;
    if (!fault_is_sticky(status) || !driver_is_usable())
        return;
    bool is_first =
        __atomic_compare_exchange_n(&progress, &expected, COLLECTING, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    if (is_first)
        pointers_note_doubts(status);
    if (!is_first || worker_start(collect))
        wait_while(&progress, COLLECTING, LONGEST_WAIT_MS);
    STORE(progress, COLLECTED);
}

bool fault_is_being_collected(void) {
    return LOAD(progress) == COLLECTING;
}

void fault_note_unfinished(const struct activity_event *activity) {
    static unsigned count;
    if (activity->work != ACTIVITY_KERNEL || FETCH_ADD(count, 1) >= MOST_UNFINISHED)
        return;
    struct note note = note_begin(NOTE(unfinished));
    if (activity->lane_plus_one) {
        note_number(&note, FIELD(unfinished, lane), activity->lane_plus_one - 1);
        note_number(&note, FIELD(unfinished, serial), activity->serial);
    }
    if (activity->kernel_plus_one)
        note_number(&note, FIELD(unfinished, kernel), activity->kernel_plus_one - 1);
    note_number(&note, FIELD(unfinished, site), activity->site);
    note_number(&note, FIELD(unfinished, device), activity->device_plus_one - 1);
    note_number(&note, FIELD(unfinished, stream), activity->stream);
    trace_note(&note);
}
