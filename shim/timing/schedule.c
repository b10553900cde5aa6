#include "shim/timing/schedule.h"

enum {
    RECORDS_IN_A_WEEK = 9000000,
    RESERVE = 200000,
    MOST_PATIENCE = 5000,
    DEAF_SHARE = 4, /* of the run, at most */
};

static const double week_ns = 7 * 24 * 3600e9, slack = 0.1, least_patience_ns = 100e6;

static bool is_within(double records, double share, uint64_t elapsed_ns) {
    double part = records / (share * RECORDS_IN_A_WEEK);
    return records < 0 || part * part < (double)elapsed_ns / week_ns;
}

enum window_reason schedule_affordable(uint64_t records, uint64_t elapsed_ns) {
    enum {
        SMALLEST_WINDOW = 4000 /* which a routine one saves up for, or it would open at once */
    };
    return is_within((double)records + SMALLEST_WINDOW, 0.5, elapsed_ns)  ? WINDOW_ROUTINE
           : is_within((double)records - RESERVE / 4.0, 0.75, elapsed_ns) ? WINDOW_NEW_SIZES
           : is_within((double)records - RESERVE, 1, elapsed_ns)          ? WINDOW_CHANGE
                                                                          : WINDOW_NEVER;
}

void pace_begin_window(struct pace *pace, uint64_t calls, uint64_t now_ns) {
    uint64_t first_ns = pace->first_ns ? pace->first_ns : now_ns;
    *pace = (struct pace){.since_ns = now_ns, .calls_before = calls, .first_ns = first_ns, .deaf_ns = pace->deaf_ns};
}

void pace_confirm_change(struct pace *pace) {
    pace->deaf_ns = 0;
}

/* A window holds a few steps, except the first, which holds the start of the program too. */
void pace_end_window(struct pace *pace, uint64_t calls, uint64_t now_ns) {
    uint64_t half = (calls - pace->calls_before) / 2;
    if (!pace->since_ns)
        pace_begin_window(pace, calls, now_ns);
    pace->patience = half < MOST_PATIENCE ? (double)half : MOST_PATIENCE;
    pace->seen_ns = now_ns;
    pace->calls_seen = calls;
}

static double at_least(double least, double value) {
    return value > least ? value : least;
}

bool pace_has_changed(struct pace *pace, uint64_t calls, uint64_t now_ns) {
    double rate = (double)(pace->calls_seen - pace->calls_before) / (double)(pace->seen_ns - pace->since_ns + 1);
    double made = (double)(calls - pace->calls_seen), expected = rate * (double)(now_ns - pace->seen_ns);
    pace->seen_ns = now_ns;
    pace->calls_seen = calls;
    if (rate == 0)
        return false;
    pace->ahead = at_least(0, pace->ahead + made - (1 + slack) * expected);
    pace->behind = at_least(0, pace->behind + (1 - slack) * expected - made);
    if (at_least(pace->ahead, pace->behind) <= at_least(pace->patience, rate * least_patience_ns) ||
        now_ns - pace->since_ns < pace->deaf_ns)
        return false;
    uint64_t longer_ns = 2 * pace->deaf_ns + (uint64_t)least_patience_ns,
             most_ns = (now_ns - pace->first_ns) / DEAF_SHARE;
    pace->deaf_ns = longer_ns < most_ns ? longer_ns : most_ns;
    return true;
}
