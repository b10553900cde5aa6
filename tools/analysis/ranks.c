#include "tools/analysis/ranks.h"

enum {
    NOTICEABLE_NS = 20 * 1000 * 1000,
    NOTICEABLE_PART = 10, /* a tenth of the working time */
};

static struct communication add_up(const struct totals *totals, const struct ops *ops) {
    struct communication sum = {0};
    for (size_t i = 0; i < totals->functions.count; i++) {
        const struct function_total *total = totals->functions.items[i];
        bool is_collective = total->traits & TRAIT_COLLECTIVE;
        sum.collectives += is_collective ? total->calls : 0;
        sum.host_ns += is_collective || total->traits & TRAIT_ENDS_GROUP ? total->outermost_ns : 0;
    }
    for (size_t i = 0; i < ops->all.count; i++)
        sum.device_ns += ops->all.items[i]->traits & TRAIT_COLLECTIVE ? ops->all.items[i]->device_ns : 0;
    return sum;
}

static struct rank *rank_of(struct ranks *ranks, const struct process *process) {
    struct rank *rank = map_get(&ranks->by_number, (uint64_t)process->rank);
    if (!rank) {
        *VECTOR_PUSH(ranks->all) = rank = allocate(sizeof *rank);
        *rank = (struct rank){.number = process->rank, .host = process->host, .waiting_ns = {0, -1}};
        map_put(&ranks->by_number, (uint64_t)process->rank, rank);
    }
    return rank;
}

static void add_waiting(int64_t *waiting_ns, uint64_t more) {
    *waiting_ns = time_clamp((__int128)(*waiting_ns > 0 ? *waiting_ns : 0) + more);
}

void ranks_add_process(struct ranks *ranks, const struct process *process, const struct call_counts *counts,
                       const struct devices *devices, const struct totals *totals, const struct ops *ops) {
    struct communication before = ranks->so_far, now = ranks->so_far = add_up(totals, ops);
    if (process->rank == NO_RANK)
        return;
    struct rank *rank = rank_of(ranks, process);
    rank->calls += counts->calls;
    if (now.collectives == before.collectives)
        return; /* a data worker's waiting says nothing about its rank */
    rank->collectives += now.collectives - before.collectives;
    rank->has_gaps |= process_may_lack(process, CALLS_COLLECTIVES | CALLS_WAITS);
    add_waiting(&rank->waiting_ns[WAITING_ON_HOST], counts->wait_ns + now.host_ns - before.host_ns);
    bool is_complete = !process_lacks_dropped_work(process) && !process->file.header.lost_activities;
    if (is_complete && now.device_ns != before.device_ns)
        add_waiting(&rank->waiting_ns[WAITING_ON_DEVICE], now.device_ns - before.device_ns);
    for (size_t i = 0; i < devices->all.count; i++) {
        const struct device *device = devices->all.items[i];
        if (device->work && device->last_work_ns - device->first_work_ns > rank->working_ns)
            rank->working_ns = device->last_work_ns - device->first_work_ns;
    }
}

static int compare_waiting(const void *left, const void *right, void *place) {
    const struct rank *a = *(struct rank *const *)left, *b = *(struct rank *const *)right;
    enum waiting_place at = *(enum waiting_place *)place;
    int order = COMPARE((uint64_t)a->waiting_ns[at], (uint64_t)b->waiting_ns[at]); /* unknown comes last */
    return order ? order : COMPARE(a->number, b->number);
}

/* Sorts the ranks, and gives the median of all but the first, or -1 unless every rank with collectives is known. */
static int64_t sort_by_waiting(struct ranks *ranks, enum waiting_place place) {
    size_t known = 0, communicating = 0;
    qsort_r(ranks->all.items, ranks->all.count, sizeof(struct rank *), compare_waiting, &place);
    for (size_t i = 0; i < ranks->all.count; i++) {
        known += ranks->all.items[i]->waiting_ns[place] >= 0;
        communicating += ranks->all.items[i]->collectives > 0;
    }
    return known > 1 && known == communicating ? ranks->all.items[known / 2]->waiting_ns[place] : -1;
}

/* How much less than is usual the first rank waits, or -1. */
static int64_t lead_in(struct ranks *ranks, enum waiting_place place) {
    int64_t usual = sort_by_waiting(ranks, place);
    return usual < 0 ? -1 : usual - ranks->all.items[0]->waiting_ns[place];
}

void ranks_finish(struct ranks *ranks) {
    ranks->usual_waiting_ns = -1;
    if (!ranks->all.count)
        return;
    for (size_t i = 0; i < ranks->all.count; i++) {
        struct rank *rank = ranks->all.items[i];
        if (rank->has_gaps || !rank->collectives)
            rank->waiting_ns[WAITING_ON_HOST] = rank->waiting_ns[WAITING_ON_DEVICE] = -1;
    }
    int64_t on_host = lead_in(ranks, WAITING_ON_HOST), on_device = lead_in(ranks, WAITING_ON_DEVICE);
    int64_t lead = on_device > on_host ? on_device : on_host;
    ranks->place = on_device > on_host ? WAITING_ON_DEVICE : WAITING_ON_HOST;
    ranks->usual_waiting_ns = sort_by_waiting(ranks, ranks->place);
    const struct rank *first = ranks->all.items[0];
    if (lead >= NOTICEABLE_NS && lead >= first->working_ns / NOTICEABLE_PART && lead >= ranks->usual_waiting_ns / 3)
        ranks->straggler = first;
}

void ranks_free(struct ranks *ranks) {
    map_free(&ranks->by_number, free);
    free(ranks->all.items);
}
