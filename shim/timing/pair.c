#include "shim/timing/pair.h"

enum {
    LONGEST_LAUNCH_NS = 20000,
    SHORTEST_WORK_NS = 100,
};

struct pair_reading pair_read(const struct pair_timeline *host, uint64_t pair_ns, double ticks_per_ns) {
    uint64_t submitted = host->last_submitted ? host->last_submitted : host->returned;
    double pair = (double)pair_ns, call = (double)(submitted - host->started) / ticks_per_ns;
    double first = host->first_submitted ? (double)(host->first_submitted - host->started) / ticks_per_ns : call;
    if (!host->was_idle || (host->may_block && call > LONGEST_LAUNCH_NS && pair < 2 * call))
        return (struct pair_reading){pair_ns ? pair_ns : 1, false};

    /* With several launches, what is left after the last is the last kernel, or a backlog of all but the gaps. */
    double after_last = pair - call, after_first = pair - first;
    double work = after_last * (host->pieces > 1 ? host->pieces : 1);
    work = work < after_first ? work : after_first;
    /* The host may have stalled in recording the events. Or it was busy at first, and has caught up during a stall. */
    double recording = (double)(host->started - host->starting + host->stopped - submitted) / ticks_per_ns;
    bool is_spoiled = (recording > LONGEST_LAUNCH_NS && after_last < recording + LONGEST_LAUNCH_NS) ||
                      (first > LONGEST_LAUNCH_NS && after_first <= 0);
    work = work > SHORTEST_WORK_NS ? work : SHORTEST_WORK_NS < pair ? SHORTEST_WORK_NS : pair;
    return (struct pair_reading){work < 1 ? 1 : (uint64_t)work, is_spoiled};
}
