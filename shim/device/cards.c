#include "shim/device/cards.h"

#include "shim/base/settings.h"
#include "shim/base/waiting.h"
#include "shim/device/driver.h"
#include "shim/device/nvml.h"
#include "shim/device/worker.h"
#include "shim/process/trace.h"
#include "shim/store/file.h"

#include <stdlib.h>

enum {
    MOST_CARDS = 16,
    PERIOD_MS = 500,
    XID_WAIT_MS = 200,
    MOST_XIDS = 32,
    MOST_NOTES_OF_A_CARD = 200,
    CLOCK_STEP_PERCENT = 10,
};

enum order {
    WATCH,
    WAIT_FOR_XID,
    STOP
};

enum {
    BY_POWER = 1,
    BY_HEAT = 2,
    BY_HARDWARE = 4
};

static struct card {
    char pci[32];
    void *handle;
    unsigned noted_mhz, noted_causes, notes, samples_to_skip;
} cards[MOST_CARDS];

static int card_count;
static uint32_t order, is_watching;

static unsigned causes_of(uint64_t reasons) {
    return (reasons & (NVML_SLOW_POWER_CAP | NVML_SLOW_POWER_BRAKE) ? BY_POWER : 0) |
           (reasons & NVML_SLOW_HEAT ? BY_HEAT : 0) | (reasons & NVML_SLOW_HARDWARE ? BY_HARDWARE : 0);
}

static void note_card(const struct card *card) {
    unsigned value = 0, causes = card->noted_causes;
    struct note note = note_begin(NOTE(card));
    note_number(&note, FIELD(card, device), card - cards);
    note_number(&note, FIELD(card, clock_mhz), card->noted_mhz);
    if (NVML(DeviceGetMaxClockInfo, card->handle, NVML_CLOCK_SM, &value))
        note_number(&note, FIELD(card, max_clock_mhz), value);
    if (NVML(DeviceGetTemperature, card->handle, NVML_TEMPERATURE_GPU, &value))
        note_number(&note, FIELD(card, celsius), value);
    if (causes) {
        struct text *list = note_begin_field(&note, FIELD(card, throttled));
        text_format(list, "%s%s%s", causes & BY_POWER ? "power," : "", causes & BY_HEAT ? "heat," : "",
                    causes & BY_HARDWARE ? "hardware," : "");
        text_truncate(list, list->length - 1);
        note_end_field(&note);
    }
    trace_note(&note);
}

/* An idle card's low clock says nothing. One that keeps changing is asked ever less often, so its notes last a day. */
static void sample(struct card *card) {
    unsigned mhz = 0;
    uint64_t reasons = 0;
    if (!card->handle || card->notes == MOST_NOTES_OF_A_CARD || (card->samples_to_skip && card->samples_to_skip--) ||
        !NVML(DeviceGetClockInfo, card->handle, NVML_CLOCK_SM, &mhz) ||
        (NVML(DeviceGetCurrentClocksThrottleReasons, card->handle, &reasons) && reasons & NVML_SLOW_IDLE))
        return;
    unsigned change = mhz > card->noted_mhz ? mhz - card->noted_mhz : card->noted_mhz - mhz;
    if (causes_of(reasons) == card->noted_causes && 100 * change <= CLOCK_STEP_PERCENT * card->noted_mhz)
        return;
    card->noted_mhz = mhz;
    card->noted_causes = causes_of(reasons);
    card->samples_to_skip = card->notes * card->notes / 15;
    card->notes++;
    note_card(card);
}

static void note_xids(void *events, unsigned wait_ms) {
    static unsigned count;
    struct nvml_event event = {0};
    for (; events && count < MOST_XIDS && NVML(EventSetWait_v2, events, &event, wait_ms); wait_ms = 0, count++) {
        struct note note = note_begin(NOTE(xid));
        for (int i = 0; i < card_count; i++)
            if (cards[i].handle == event.device)
                note_number(&note, FIELD(xid, device), i);
        note_number(&note, FIELD(xid, number), event.data);
        trace_note(&note);
    }
}

/* Returns the set of events, or NULL if no card gives them. */
static void *attach(void) {
    void *events = NULL;
    bool has_set = NVML(EventSetCreate, &events), has_events = false;
    for (struct card *card = cards; card < cards + card_count && LOAD(order) != STOP; card++)
        if (!NVML(DeviceGetHandleByPciBusId_v2, card->pci, &card->handle))
            card->handle = NULL;
        else
            has_events |= has_set && NVML(DeviceRegisterEvents, card->handle, NVML_EVENT_XID, events);
    return has_events ? events : NULL;
}

static void give_order(uint32_t from, uint32_t to) {
    __atomic_compare_exchange_n(&order, &from, to, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    wake_waiters(&order);
}

static void follow_orders(void *events) {
    for (uint32_t now; (now = LOAD(order)) != STOP && !workers_are_alone();) {
        note_xids(events, now == WAIT_FOR_XID ? XID_WAIT_MS : 0);
        if (now == WAIT_FOR_XID)
            give_order(WAIT_FOR_XID, WATCH);
        for (int i = 0; i < card_count && !trace_header->paused; i++)
            sample(&cards[i]);
        wait_while(&order, WATCH, PERIOD_MS);
    }
}

static void watch(struct thread *thread) {
    (void)thread;
    if (nvml_open())
        follow_orders(attach());
    STORE(order, STOP);
    STORE(is_watching, false);
    wake_waiters(&order);
    wake_waiters(&is_watching);
}

/* NVML must be out of use by the time that its destructors run. */
static void stop(void) {
    if (!trace_is_ours())
        return;
    STORE(order, STOP);
    wake_waiters(&order);
    wait_while(&is_watching, true, LONGEST_WAIT_MS);
}

void cards_start_watching(void) {
    static bool started;
    int count = 0, device;
    if (EXCHANGE(started, true) || !settings.nvml || DRIVER(cuDeviceGetCount, &count) != 0)
        return;
    for (; card_count < count && card_count < MOST_CARDS; card_count++)
        if (DRIVER(cuDeviceGet, &device, card_count) == 0)
            DRIVER(cuDeviceGetPCIBusId, cards[card_count].pci, sizeof cards->pci - 1, device);
    STORE(is_watching, true);
    if (*cards->pci && worker_start(watch))
        atexit(stop);
    else
        STORE(is_watching, false);
}

void cards_wait_for_xid(void) {
    if (!LOAD(is_watching))
        return;
    give_order(WATCH, WAIT_FOR_XID);
    wait_while(&order, WAIT_FOR_XID, LONGEST_WAIT_MS);
}

void cards_after_fork(void) {
    is_watching = false;
}
