#include "shim/timing/tallies.h"

#include "shim/base/pages.h"
#include "shim/record/kinds.h"
#include "shim/timing/estimates.h"
#include "shim/timing/mean.h"

enum {
    RECURRENCES = 3,
    TIMES_OVERDUE = 4, /* after which a kind is taken to have stopped */

    /* One part in so many of the device's time. */
    SMALLEST_SHARE = 500,
    SMALLEST_CHANGE = 20,
};

struct piece_tally {
    struct kind_row *row;
    struct piece_tally *next;
    uint64_t records; /* when all were last in */
    struct mean mean;
};

struct tally {
    struct kind_row *kind;
    struct tally *next;
    struct piece_tally *pieces;
    uint64_t calls_told, records_told, calls_announced;
    uint64_t timed, reported;  /* calls in windows when all records were last in, and those of them that had one */
    uint64_t last_reported;    /* at the last renewal */
    uint64_t timed_before;     /* this window */
    uint64_t untimed, skipped; /* in all, and between the last window and this one */
};

static struct tally *tallies;

/* Gives a row its state, unless another thread does. */
static void *claim(struct kind_row *row, size_t size) {
    uint64_t none = 0;
    void *state = arena_allocate(size);
    return state && __atomic_compare_exchange_n(&row->scratch[SCRATCH_OF_SOURCE], &none, (uintptr_t)state, false,
                                                __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)
               ? state
               : NULL;
}

#define PUSH(list, item)                                                                                        \
    for ((item)->next = LOAD(list);                                                                             \
         !__atomic_compare_exchange_n(&(list), &(item)->next, item, true, __ATOMIC_RELEASE, __ATOMIC_ACQUIRE);) \
    continue

static void *state_of(const struct kind_row *row) {
    return (void *)LOAD(row->scratch[SCRATCH_OF_SOURCE]);
}

uint64_t tallies_add_call(struct kind_row *kind, uint64_t records_so_far) {
    struct tally *tally = state_of(kind) ? NULL : claim(kind, sizeof *tally);
    if (tally) {
        tally->kind = kind;
        PUSH(tallies, tally);
    }
    if (!(tally = state_of(kind)))
        return 1;
    uint64_t calls = LOAD(kind->calls[0]) + 1, told = EXCHANGE(tally->calls_told, calls);
    return EXCHANGE(tally->records_told, records_so_far) == records_so_far && calls > told ? calls - told : 1;
}

void tallies_add_time(struct kind_row *kind, struct kind_row *row, uint64_t ns) {
    /* In a full table, one piece stands for those of many kinds. */
    struct tally *tally = kind->source == SOURCE_CUPTI && row->parent == kind->header.number ? state_of(kind) : NULL;
    struct piece_tally *piece = !tally || state_of(row) ? NULL : claim(row, sizeof *piece);
    if (piece) {
        piece->row = row;
        PUSH(tally->pieces, piece);
    }
    if (tally && (piece = state_of(row)))
        mean_add(&piece->mean, (float)ns);
}

struct calls_so_far tallies_count(void) {
    struct calls_so_far count = {0};
    for (const struct tally *tally = LOAD(tallies); tally; tally = tally->next) {
        count.kinds++;
        count.calls += kind_calls(tally->kind);
    }
    return count;
}

void tallies_begin_window(void) {
    for (struct tally *tally = LOAD(tallies); tally; tally = tally->next) {
        uint64_t untimed = LOAD(tally->kind->calls[1]);
        tally->timed_before = LOAD(tally->kind->calls[0]);
        tally->skipped = untimed - tally->untimed;
        tally->untimed = untimed;
    }
}

static double skipped_ns(const struct tally *tally) {
    return (double)tally->skipped * (double)LOAD(tally->kind->estimate.usual_ns);
}

bool tallies_have_recurred(uint64_t most_calls) {
    const struct tally *first = LOAD(tallies);
    double skipped = 1, timed = 0, ns = 0;
    for (const struct tally *tally = first; tally; tally = tally->next) {
        skipped += (double)tally->skipped;
        timed += (double)(LOAD(tally->kind->calls[0]) - tally->timed_before);
        ns += skipped_ns(tally);
    }
    for (const struct tally *tally = first; tally; tally = tally->next) {
        double share = (double)tally->skipped / skipped;
        bool matters = tally->timed < RECURRENCES || skipped_ns(tally) * SMALLEST_SHARE >= ns;
        if (matters && tally->skipped >= RECURRENCES && share * (double)most_calls >= RECURRENCES &&
            LOAD(tally->kind->calls[0]) - tally->timed_before < RECURRENCES &&
            share * timed < RECURRENCES * TIMES_OVERDUE)
            return false;
    }
    return true;
}

/* Records may be lost, which lowers `reported`, or come between those of another call, which raises it. */
static uint64_t take_calls(struct tally *tally, bool are_all_in) {
    uint64_t timed = LOAD(tally->kind->calls[0]), reported = LOAD(tally->kind->measured.calls);
    uint64_t calls =
        timed - tally->timed < reported - tally->reported ? timed - tally->timed : reported - tally->reported;
    if (!are_all_in && reported == tally->last_reported)
        return 0;
    tally->last_reported = reported;
    if (calls && are_all_in) {
        tally->timed += calls;
        tally->reported = reported;
    }
    return calls;
}

/* Until all records are in, a call may have only some of its own. The rest must not count for the calls after it. */
static bool renew(struct tally *tally, bool are_all_in) {
    uint64_t calls = take_calls(tally, are_all_in), runs_in_all = 0;
    struct kind_row like = {.work = ACTIVITY_SPAN};
    float usual_ns = 0;
    for (struct piece_tally *piece = calls ? LOAD(tally->pieces) : NULL; piece; piece = piece->next) {
        uint64_t records = LOAD(piece->row->calls[0]), runs = (records - piece->records) * ONE_RUN / calls;
        piece->records = are_all_in ? records : piece->records;
        mean_end_batch(&piece->mean);
        float ns = piece->mean.ns * (float)runs / ONE_RUN;
        estimate_renew_piece(piece->row, tally->kind, runs, ns);
        usual_ns += ns;
        runs_in_all += runs;
        if (runs) {
            like.work = piece->row->work;
            like.kernel_plus_one = piece->row->kernel_plus_one;
            like.device_plus_one = piece->row->device_plus_one;
        }
    }
    if (!runs_in_all)
        return false;
    if (runs_in_all > ONE_RUN + ONE_RUN / 2)
        like = (struct kind_row){.work = ACTIVITY_SPAN, .device_plus_one = like.device_plus_one};
    estimate_renew(tally->kind, usual_ns, &like);
    return true;
}

static bool is_graph(const struct kind_row *kind) {
    const struct function *function = function_by_id(kind->function_plus_one - 1ULL);
    return function && function->traits & TRAIT_GRAPH_LAUNCH;
}

bool tallies_renew_estimates(bool are_all_in) {
    struct lane *lane = lane_take();
    double before = 0, change = 0;
    for (struct tally *tally = LOAD(tallies); tally; tally = tally->next) {
        double ns = skipped_ns(tally);
        uint64_t usual_ns = LOAD(tally->kind->estimate.usual_ns);
        if ((are_all_in || !is_graph(tally->kind)) && renew(tally, are_all_in) &&
            LOAD(tally->kind->estimate.usual_ns) != usual_ns)
            activity_announce_estimate(lane, tally->kind);
        before += ns;
        change += skipped_ns(tally) - ns;
    }
    if (lane)
        lane_give_back(lane);
    return __builtin_fabs(change) * SMALLEST_CHANGE > before;
}

void tallies_announce(void) {
    struct lane *lane = NULL;
    for (struct tally *tally = LOAD(tallies); tally; tally = tally->next) {
        uint64_t calls = LOAD(tally->kind->calls[1]);
        if (calls != tally->calls_announced && LOAD(tally->kind->estimate.usual_ns) && (lane || (lane = lane_take())))
            activity_announce_estimate(lane, tally->kind);
        tally->calls_announced = calls;
    }
    if (lane)
        lane_give_back(lane);
}
