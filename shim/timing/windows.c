#include "shim/timing/windows.h"

#include "shim/base/settings.h"
#include "shim/base/waiting.h"
#include "shim/record/kinds.h"
#include "shim/timing/cupti_buffers.h"
#include "shim/timing/estimates.h"
#include "shim/timing/schedule.h"
#include "shim/timing/streams.h"
#include "shim/timing/tallies.h"

enum {
    REPEATS = 255, /* between two calls of a kind on the full path */
    FIRST_TIMES = 3,
    FEWEST_RECORDS = 2000,
    MOST_RECORDS = 50000,

    /* In milliseconds. */
    SHORTEST_WINDOW = 200, /* that may have fewer records */
    LONGEST_DRAINING = 10000,
    LONGEST_OPENING = 200,
    SHORTEST_TICK = 5,
    TICK_BETWEEN = 50,
    LONGEST_TICK = 250,
    KINDS_IN_A_TICK = 50, /* for each millisecond of it, since a tick walks them all */
    ANNOUNCING_PERIOD = 5000,
};

enum stage {
    OPEN,
    DRAINING, /* new work is not timed, but records are still to come */
    CLOSED,
};

static struct window_hooks hooks;
static uint32_t is_wanted, affordable = WINDOW_CHANGE;
static uint32_t graphs_in_flight; /* timed launches, of which half would spoil the graph's counts */

/* CUPTI's thread's own. */
static struct {
    enum stage stage;
    uint64_t since_ns, records_before; /* of the stage */
    bool has_marked_buffers;
    uint64_t awaited_since_ns;              /* the last window's records. 0 once they are in */
    uint64_t first_ended_ns, first_records; /* 0 during the first stretch */
    uint64_t announced_ns;
    struct pace pace;
} own;

void windows_start(const struct window_hooks *given) {
    hooks = *given;
    own.since_ns = clock_monotonic_ns();
}

/* Without the wait, work that runs only once would never be timed. Only the first thread to ask waits in vain. */
static void ask_for_window(struct lane *lane, enum window_reason reason) {
    if (reason < LOAD(affordable) || captures_are_open() || EXCHANGE(is_wanted, true))
        return;
    uint64_t since_ticks = clock_ticks();
    hooks.wake();
    wait_while(&is_wanted, true, LONGEST_OPENING);
    lane_excuse(lane, since_ticks);
}

static uint64_t records_so_far(void) {
    return LOAD(cupti_counts.delivered) + LOAD(cupti_counts.unanswered);
}

uint64_t windows_take_call(struct lane *lane, struct open_call *call) {
    static bool has_woken;
    struct kind_row *kind = call->kind;
    bool is_new = kind && LOAD(kind->calls[0]) < FIRST_TIMES;
    if (LOAD(work_plan.is_between_windows) && is_new)
        ask_for_window(lane, estimate_can_be_borrowed(kind) ? WINDOW_NEW_SIZES : WINDOW_CHANGE);
    bool is_graph = call->function->traits & TRAIT_GRAPH_LAUNCH;
    if (is_graph)
        __atomic_fetch_add(&graphs_in_flight, 1, __ATOMIC_SEQ_CST);
    call->marks.is_untimed = __atomic_load_n(&work_plan.is_between_windows, __ATOMIC_SEQ_CST);
    call->marks.is_awaited = is_graph && !call->marks.is_untimed;
    if (is_graph && call->marks.is_untimed)
        FETCH_ADD(graphs_in_flight, UINT32_MAX);
    if (call->marks.is_untimed && kind && !LOAD(kind->calls[0]) && !LOAD(kind->estimate.usual_ns))
        estimate_borrow(kind);
    call->repeats_allowed = REPEATS;
    if (settings.timing == TIMING_AUTO && !LOAD(has_woken) && records_so_far() >= settings.cupti_records) {
        STORE(has_woken, true);
        hooks.wake();
    }
    uint64_t calls = kind ? tallies_add_call(kind, LOAD(cupti_counts.delivered)) : 1;
    return call->marks.is_untimed ? 0 : calls;
}

void windows_end_call(const struct open_call *call) {
    if (call->marks.is_awaited)
        FETCH_ADD(graphs_in_flight, UINT32_MAX);
}

static void enter(enum stage stage, uint64_t now_ns) {
    own.stage = stage;
    own.since_ns = now_ns;
    own.records_before = LOAD(cupti_counts.delivered);
    own.has_marked_buffers = false;
    __atomic_store_n(&work_plan.is_between_windows, stage != OPEN, __ATOMIC_SEQ_CST);
}

static uint64_t age_ms(uint64_t now_ns) {
    return (now_ns - own.since_ns) / NS_PER_MS;
}

/* It stays open until a record has come: if none does, events have to take over. */
static bool has_seen_enough(uint64_t now_ns) {
    uint64_t records = records_so_far() - own.records_before;
    if (LOAD(cupti_counts.delivered) == own.records_before)
        return false;
    if (!own.first_ended_ns)
        return records >= settings.cupti_records;
    return records >= MOST_RECORDS ||
           (affordable != WINDOW_ROUTINE && (records >= FEWEST_RECORDS || age_ms(now_ns) >= SHORTEST_WINDOW) &&
            tallies_have_recurred(MOST_RECORDS));
}

static void renew_estimates(bool are_all_in) {
    if (tallies_renew_estimates(are_all_in))
        pace_confirm_change(&own.pace);
}

static void end_window(uint64_t calls, uint64_t now_ns) {
    renew_estimates(false);
    enter(DRAINING, now_ns);
    own.awaited_since_ns = now_ns;
    pace_end_window(&own.pace, calls, now_ns);
    if (own.first_ended_ns)
        return;
    own.first_ended_ns = own.announced_ns = now_ns;
    own.first_records = records_so_far();
    hooks.first_stretch_is_over();
}

/* A call that was marked just before the window ended has had a tick to submit its work. */
static bool have_records_come(uint64_t now_ns) {
    if (own.stage == DRAINING && !own.has_marked_buffers && !__atomic_load_n(&graphs_in_flight, __ATOMIC_SEQ_CST)) {
        own.has_marked_buffers = true;
        cupti_mark_buffers();
    }
    return ((own.stage != DRAINING || own.has_marked_buffers) && cupti_marked_buffers_are_back()) ||
           (now_ns - own.awaited_since_ns) / NS_PER_MS >= LONGEST_DRAINING;
}

/* A long queue of graphs holds more records than a window may take. They still come once CUPTI is disabled. */
static bool has_drained(void) {
    return !own.awaited_since_ns || records_so_far() - own.records_before >= MOST_RECORDS;
}

static bool is_window_due(uint64_t calls, uint64_t now_ns) {
    if (LOAD(is_wanted) || own.stage == DRAINING)
        return LOAD(is_wanted);
    return affordable == WINDOW_ROUTINE || (affordable <= WINDOW_CHANGE && pace_has_changed(&own.pace, calls, now_ns));
}

static void begin_window(uint64_t calls, uint64_t now_ns) {
    /* With the records of a window whose draining is cut short, or that came late. */
    renew_estimates(!own.awaited_since_ns);
    own.awaited_since_ns = 0;
    tallies_begin_window();
    pace_begin_window(&own.pace, calls, now_ns);
    enter(OPEN, now_ns);
}

static void grant_wish(void) {
    if (EXCHANGE(is_wanted, false))
        wake_waiters(&is_wanted);
}

uint64_t windows_advance(void) {
    if (settings.timing != TIMING_AUTO)
        return LONGEST_TICK;
    uint64_t now_ns = clock_monotonic_ns(), records = LOAD(cupti_counts.delivered);
    struct calls_so_far count = tallies_count();
    if (own.first_ended_ns)
        STORE(affordable, schedule_affordable(records > own.first_records ? records - own.first_records : 0,
                                              now_ns - own.first_ended_ns));
    bool have_just_come = own.awaited_since_ns && !LOAD(is_wanted) && have_records_come(now_ns);
    own.awaited_since_ns = have_just_come ? 0 : own.awaited_since_ns;
    if (own.stage == OPEN) {
        if (has_seen_enough(now_ns))
            end_window(count.calls, now_ns);
    } else if (is_window_due(count.calls, now_ns)) {
        if (own.stage == DRAINING || hooks.enable())
            begin_window(count.calls, now_ns);
    } else if (own.stage == DRAINING && has_drained() && hooks.disable()) {
        enter(CLOSED, now_ns);
    }
    if (own.stage == OPEN)
        grant_wish();
    else if (have_just_come)
        renew_estimates(true);
    if (own.first_ended_ns && now_ns - own.announced_ns >= (uint64_t)ANNOUNCING_PERIOD * NS_PER_MS) {
        own.announced_ns = now_ns;
        tallies_announce();
    }
    bool is_nearly_over = own.first_ended_ns || 2 * records_so_far() >= settings.cupti_records;
    uint64_t tick = own.stage == CLOSED ? TICK_BETWEEN : is_nearly_over ? age_ms(now_ns) / 16 : LONGEST_TICK;
    /* Draining takes few ticks, and its records are wasted. */
    tick += SHORTEST_TICK + (own.stage == DRAINING ? 0 : count.kinds / KINDS_IN_A_TICK);
    return tick < LONGEST_TICK || own.stage == CLOSED ? tick : LONGEST_TICK;
}

void windows_finish(void) {
    if (own.first_ended_ns)
        tallies_renew_estimates(true);
    STORE(affordable, WINDOW_NEVER);
    grant_wish();
}
